"""A prefix tree's attention as one FlexAttention kernel, for GPUs: it skips masked blocks and builds no dense mask."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import AuxRequest, BlockMask, flex_attention
from torch.nn.functional import pad

from components.models.attention_layout import AttentionOptions
from components.models.fast.prefix_tree import PrefixTree

BLOCK = 128
_CHECKED_PROMPT_LENGTHS = (5, 150)
"""Prompt lengths that give a tree of less than one block and a tree of several, which compile separately."""


class Flex:
    """One model's use of FlexAttention. At the first failure it calls `warn`, and falls back to blockwise attention."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.failure: str | None = None
        self._warn = warn

    def on_tree(self, depth: Tensor, last_descendant: Tensor) -> "TreeAttention":
        return TreeAttention(self, depth, last_descendant)

    def give_up(self, reason: str) -> None:
        self.failure = reason
        self._warn(f"FlexAttention cannot be used here ({reason}). Attention is computed block by block instead.")

    def check(
        self,
        device: torch.device,
        dtype: torch.dtype,
        heads: int,
        key_heads: int,
        width: int,
        *,
        softcap: float | None = None,
        has_sinks: bool = False,
    ) -> None:
        """Give up unless it agrees with the blockwise computation, forward and backward, at this model's shapes."""
        options = AttentionOptions(
            width**-0.5, None, softcap, torch.arange(heads, device=device) if has_sinks else None
        )
        for length in _CHECKED_PROMPT_LENGTHS:
            sequences = [
                [*range(length), *range(1000 * row, 1000 * row + (length // 4 + 8) * row)] for row in range(1, 5)
            ]
            results = []
            for flex in (None, self):
                tree, generator = PrefixTree(sequences, device, kernel=flex), torch.Generator().manual_seed(0)
                shapes = [(1, len(tree.tokens), count, width) for count in (heads, key_heads, key_heads)]
                states = [
                    torch.randn(shape, generator=generator).to(device, dtype).requires_grad_() for shape in shapes
                ]
                query, key, value = (each.transpose(1, 2) for each in states)
                by_layer = enumerate((None, 20))
                output = torch.cat(
                    [
                        tree.attend(layer, query, key, value, replace(options, window=window))
                        for layer, window in by_layer
                    ]
                )
                results.append([output, *torch.autograd.grad(output.square().sum(), states)])
            if not all(
                (found - expected).norm() <= 0.03 * expected.norm() for expected, found in zip(*results, strict=True)
            ):
                self.give_up("it disagrees with the blockwise computation")
                return


class TreeAttention:
    """The kernel on one tree. `attend` gives None where the caller has to compute block by block."""

    def __init__(self, flex: Flex, depth: Tensor, last_descendant: Tensor) -> None:
        self._flex = flex
        self._mask = functools.cache(functools.partial(block_mask, depth, last_descendant))
        self._tried: set[Hashable] = set()
        self._used_in_layer: dict[int, bool] = {}

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: AttentionOptions) -> Tensor | None:
        if layer in self._used_in_layer:  # Gradient checkpointing computes it again, and has to take the same way.
            return (
                attend(query, key, value, self._mask(options.window), options) if self._used_in_layer[layer] else None
            )
        output = None
        if not self._flex.failure:
            try:
                self._try_backward(query, key, value, self._mask(options.window), options)
                output = attend(query, key, value, self._mask(options.window), options)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # The compiler raises many kinds, and all mean the same here.
                self._flex.give_up(f"{type(error).__name__}: {error}".splitlines()[0])
        self._used_in_layer[layer] = output is not None
        return output

    def _try_backward(
        self, query: Tensor, key: Tensor, value: Tensor, mask: BlockMask, options: AttentionOptions
    ) -> None:
        """Try the backward pass once for each kind of input.

        A failure in the real one would leave gradients half added.
        """
        variant = (options.scale, *((each.stride(), each.requires_grad) for each in (query, key, value)))
        if variant in self._tried or not any(each.requires_grad for each in (query, key, value)):
            return
        self._tried.add(variant)
        query, key, value = (each.detach().requires_grad_(each.requires_grad) for each in (query, key, value))
        options = replace(options, sinks=None if options.sinks is None else options.sinks.detach())
        # Hooks of its own, so that gradient checkpointing does not count what this saves.
        with torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved):
            output = attend(query, key, value, mask, options)
        with torch.autocast(query.device.type, enabled=False):
            output.backward(output.new_zeros(output.shape))


def block_mask(depth: Tensor, last_descendant: Tensor, window: int | None) -> BlockMask:
    """Which blocks of keys each block of queries may need, and which it sees whole, so that they need no masking."""
    size = len(depth)
    blocks = -(-size // BLOCK)
    # The kernel reads whole blocks. A padding token is its own only descendant.
    padding = torch.arange(size, blocks * BLOCK, device=depth.device)
    depth, last_descendant = pad(depth, (0, len(padding))), torch.cat([last_descendant, padding])
    reach = depth.new_tensor(window or blocks * BLOCK)

    def visible(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (key <= query) & (query <= last_descendant[key]) & (depth[query] - depth[key] < reach)

    starts = torch.arange(blocks, device=depth.device) * BLOCK
    shallowest, deepest = depth.view(blocks, BLOCK).aminmax(dim=1)
    nearest, furthest = last_descendant.view(blocks, BLOCK).aminmax(dim=1)
    needed = (starts <= starts[:, None]) & (starts[:, None] <= furthest) & (shallowest[:, None] - deepest < reach)
    full = (
        (starts < starts[:, None]) & (starts[:, None] + BLOCK - 1 <= nearest) & (deepest[:, None] - shallowest < reach)
    )
    return BlockMask.from_kv_blocks(
        *_listed(needed & ~full), *_listed(full), BLOCK_SIZE=BLOCK, mask_mod=visible, seq_lengths=(size, size)
    )


def _listed(chosen: Tensor) -> tuple[Tensor, Tensor]:
    """For each row, how many columns are chosen, and the columns with those first."""
    order = chosen.int().argsort(dim=1, descending=True, stable=True)
    return chosen.sum(dim=1).int()[None, None], order.int()[None, None]


def attend(query: Tensor, key: Tensor, value: Tensor, mask: BlockMask, options: AttentionOptions) -> Tensor:
    # Left to choose, Inductor takes its decoding kernel for fewer than 128 tokens, and then fails to compile it.
    settings: dict[str, Any] = {"kernel_options": {"FORCE_USE_FLEX_ATTENTION": True}}
    if options.softcap is not None:
        settings["score_mod"] = _soft_capping(query.new_full((), options.softcap, dtype=torch.float32))
    if options.sinks is not None:
        settings["return_aux"] = AuxRequest(lse=True)
    with torch.autocast(query.device.type, enabled=False):
        output = _kernel()(query, key, value, block_mask=mask, scale=options.scale, enable_gqa=True, **settings)
    if options.sinks is not None:  # A sink takes its share of the softmax, which scales all other weights alike.
        output, totals = output
        output = output * (totals.lse - options.sinks.float()[:, None]).sigmoid()[..., None].to(output.dtype)
    return output.transpose(1, 2)


def _soft_capping(cap: Tensor) -> Callable[..., Tensor]:
    """The cap is a tensor, since under dynamic shapes a float would become a symbol that the kernel cannot lower."""
    return lambda score, batch, head, query, key: cap * (score / cap).tanh()


@functools.cache
def _kernel() -> Callable[..., Any]:
    # With fullgraph, too many recompilations are an error rather than a silent return to dense scores.
    torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, 64)
    return torch.compile(flex_attention, dynamic=True, fullgraph=True)
