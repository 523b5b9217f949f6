"""Checks of the update: attention, the head, whole gradients and the optimiser."""

import itertools
import random
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from components.models.attention_layout import AttentionOptions
from components.models.fast import chunked_head
from components.models.fast.flex import Flex
from components.models.fast.prefix_tree import AttentionKernel, PrefixTree
from components.models.moe.grouped_products import Groups, grouped_linear, linear_one_by_one
from components.models.policy import Policy
from components.types import Episode
from orchestrator.config.settings import Optim
from orchestrator.selftest.base import (
    ARCHITECTURES,
    Bench,
    NotHere,
    episode_of,
    largest,
    name_of,
    random_tokens,
    refuse_fallback,
    relative_error,
    require_savings,
    within,
)
from orchestrator.trainer.optimiser import Optimiser
from orchestrator.trainer.ranks import Ranks

LENGTHS = (1, 2, 17, 33, 72, 115, 127, 128, 129, 1000, 4097, 16384)
"""Of a micro-batch. Kernels change at 16, 32, 64 and 128."""
_LIMITS = {torch.float32: 1e-3, torch.bfloat16: 0.03}
_WITH_FLEX = ("qwen3", "gemma2", "gpt_oss")
"""Plain attention, a soft cap and sinks. Each further model would compile anew."""
_WINDOW, _LONGEST_WITH_WINDOW = 20, 1000


def attention(bench: Bench) -> str:
    return attention_with(bench, None)


def flex_attention(bench: Bench) -> str:
    if bench.device.type != "cuda":
        raise NotHere("it needs a GPU")
    return attention_with(bench, Flex(refuse_fallback))


def attention_with(bench: Bench, kernel: AttentionKernel | None) -> str:
    """Two sequences that share their first half, against causal attention over each of them alone."""
    heads, key_heads, width = (16, 8, 128) if bench.device.type == "cuda" else (2, 1, 16)
    errors = defaultdict(list)
    for dtype in bench.dtypes:
        for length in LENGTHS:
            shared, own = list(range(length - 2 * (length // 4))), range(length // 4)
            tree = PrefixTree([shared + [side] * len(own) for side in (-1, -2)], bench.device, kernel=kernel)
            torch.manual_seed(length)
            shapes = [(1, length, count, width) for count in (heads, key_heads, key_heads, heads)]
            *states, upstream = (torch.randn(shape, device=bench.device).to(dtype) for shape in shapes)
            for layer, window in enumerate((None, _WINDOW) if length <= _LONGEST_WITH_WINDOW else (None,)):
                ours = [each.clone().requires_grad_() for each in states]
                theirs = [each.float().clone().requires_grad_() for each in states]
                query, key, value = (each.transpose(1, 2) for each in ours)
                found = tree.attend(layer, query, key, value, AttentionOptions(width**-0.5, window))
                expected = _attention_by_sequence(tree, theirs, window)
                error = relative_error(
                    [found, *torch.autograd.grad(found, ours, upstream)],
                    [expected, *torch.autograd.grad(expected, theirs, upstream.float())],
                )
                errors[dtype].append(within(error, _LIMITS[dtype], f"{length} tokens in {name_of(dtype)}"))
    return f"{LENGTHS[0]} to {LENGTHS[-1]:,} tokens, {largest(errors)}"


def _attention_by_sequence(tree: PrefixTree, states: Sequence[Tensor], window: int | None) -> Tensor:
    heads, output = states[0].shape[2], torch.zeros_like(states[0])
    for nodes in tree.paths:
        path = torch.from_numpy(nodes).to(output.device)
        query, key, value = (
            each[:, path].repeat_interleave(heads // each.shape[2], 2).transpose(1, 2) for each in states
        )
        mask = output.new_ones(len(path), len(path), dtype=torch.bool).tril().triu(1 - window) if window else None
        attended = scaled_dot_product_attention(query, key, value, mask, is_causal=mask is None)
        output = output.index_copy(1, path, attended.transpose(1, 2))
    return output


def head(bench: Bench) -> str:
    """With so many logits that they are taken in several slices."""
    words, errors = 50_000, defaultdict(list)
    count = 3 * chunked_head.SLICE_ELEMENTS[bench.device.type] // words
    torch.manual_seed(0)
    with bench.device:
        hidden, weight = torch.randn(count, 64, requires_grad=True), (torch.randn(words, 64) / 4).requires_grad_()
        rows, targets = torch.randint(count, (2 * count,)), torch.randint(words, (2 * count,))
        temperatures, upstream = torch.rand(count) + 0.5, torch.randn(2 * count)
    expected = (hidden @ weight.T / temperatures[:, None]).log_softmax(dim=1)[rows, targets]
    plain = [expected, *torch.autograd.grad(expected, (hidden, weight), upstream)]
    for dtype in bench.dtypes:
        found = chunked_head.chosen_logprobs(hidden, chunked_head.Head(weight), temperatures, rows, targets, dtype)
        error = relative_error([found, *torch.autograd.grad(found, (hidden, weight), upstream)], plain)
        errors[dtype].append(within(error, _LIMITS[dtype], name_of(dtype)))
    return f"{count:,} × {words:,} logits, {largest(errors)}"


def experts(bench: Bench) -> str:
    """Grouped products against a loop over the experts, some of which get no rows, at widths that need padding."""
    sizes = torch.tensor([0, 1, 37, 0, 130, 8], device=bench.device)
    numbers = torch.arange(len(sizes), device=bench.device).repeat_interleave(sizes)
    groups, errors = Groups(numbers, sizes.cumsum(0).int(), largest=int(sizes.max())), defaultdict(list)
    for dtype, (inputs, outputs) in itertools.product(bench.dtypes, [(128, 64), (50, 4)]):
        torch.manual_seed(0)
        with bench.device:
            rows = torch.randn(len(numbers), inputs, requires_grad=True)
            weight = torch.randn(len(sizes), outputs, inputs, requires_grad=True)
            upstream = torch.randn(len(numbers), outputs)
        found, expected = (
            [product, *torch.autograd.grad(product, (rows, weight), upstream)]
            for product in (
                grouped_linear(rows.to(dtype), weight, groups).float(),
                linear_one_by_one(rows, weight, groups),
            )
        )
        errors[dtype].append(
            within(relative_error(found, expected), _LIMITS[dtype], f"{inputs} inputs in {name_of(dtype)}")
        )
    return f"{len(sizes)} experts, {largest(errors)}"


def gradients(bench: Bench) -> str:
    """Of whole models over two micro-batches. In bfloat16 the plain computation's own rounding sets the limit."""
    cases = [(name, 0, False) for name in ARCHITECTURES] + [("qwen3", 0, True), ("qwen3", 4, True)]
    errors = defaultdict(list)
    for architecture, rank, recomputes in cases:
        exact = _gradient(bench.policy(architecture, torch.float32, fast=False, rank=rank))
        for dtype in bench.dtypes:
            limit = _LIMITS[dtype]
            if dtype != torch.float32:
                limit += 3 * relative_error(_gradient(bench.policy(architecture, dtype, fast=False, rank=rank)), exact)
            policy = bench.policy(architecture, dtype, rank=rank, recomputes=recomputes)
            require_savings(architecture, policy.capabilities.refused)
            if bench.device.type == "cuda" and architecture in _WITH_FLEX:
                policy.use_flex(refuse_fallback)
            case = f"{architecture}{' with LoRA' if rank else ''} in {name_of(dtype)}"
            errors[dtype].append(within(relative_error(_gradient(policy), exact), limit, case))
    return f"{len(ARCHITECTURES)} architectures, LoRA and recomputation, {largest(errors)}"


def _gradient(policy: Policy) -> list[Tensor]:
    rng, logprobs = random.Random(0), []
    for weight in policy.trainable().values():  # As the optimiser keeps them, so that they are added to in place.
        weight.grad = torch.zeros_like(weight)
    for prompt_length in (7, 90):
        found = policy(_group(rng, prompt_length) + _group(rng, prompt_length + 3))
        (found * torch.linspace(-1, 1, len(found), device=found.device)).sum().backward()
        logprobs.append(found.detach() / len(found))
    return [*logprobs, *(weight.grad for weight in policy.trainable().values() if weight.grad is not None)]


def _group(rng: random.Random, prompt_length: int) -> list[Episode]:
    prompt, first = random_tokens(rng, prompt_length), random_tokens(rng, 12)
    responses = [first, first[:4] + random_tokens(rng, 9), first[:2], random_tokens(rng, 15)]
    return [episode_of(prompt, response, temperature=0.8) for response in responses]


def optimiser(bench: Bench) -> str:
    """The fused step, which also clips, against torch's plain AdamW and clipping."""
    settings = Optim(1e-2, (0.9, 0.99), 1e-3, 0.1, 0, "constant", 0.0, max_grad_norm=1.0)
    torch.manual_seed(0)
    start = torch.randn(300, 70, device=bench.device)
    ours, theirs = torch.nn.Parameter(start.clone()), torch.nn.Parameter(start.clone())
    fused = Optimiser({"weight": ours}, settings, Ranks.alone(bench.device), fused=True)
    plain = torch.optim.AdamW([theirs], settings.lr, settings.betas, settings.eps, settings.weight_decay, foreach=False)
    for size in (1.0, 1e-3, 0.1):  # The second is not clipped.
        ours.grad = size * torch.randn_like(start)
        theirs.grad = ours.grad.clone()
        torch.nn.utils.clip_grad_norm_(theirs, 1.0)
        fused.step()
        plain.step()
    error = within(relative_error([ours.detach() - start], [theirs.detach() - start]), 1e-3, "three steps")
    return f"three steps, error {error:.1e}"
