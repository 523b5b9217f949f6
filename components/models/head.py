"""Log-probabilities of chosen tokens, without ever holding the logits of all tokens over the whole vocabulary."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

_CHUNK_ELEMENTS = {"cpu": 2**20, "cuda": 2**26}
"""Logits held at once: few enough to stay in a CPU's cache, and enough to keep a GPU busy."""


def chosen_logprobs(
    hidden: Tensor, weight: Tensor, temperatures: Tensor, rows: Tensor, targets: Tensor, dtype: torch.dtype
) -> Tensor:
    """`log_softmax(hidden @ weight.T / temperatures[:, None])[rows, targets]` in float32, multiplying in `dtype`.

    hidden is (rows, width) and weight (vocabulary, width). A row may have several targets: responses part there.
    """
    logprobs: Tensor = _ChunkedHead.apply(hidden, weight, temperatures, rows, targets, dtype)
    return logprobs


class _ChunkedHead(torch.autograd.Function):
    """Walks the vocabulary a slice at a time, and computes each slice's logits again for the gradient."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        temperatures: Tensor,
        rows: Tensor,
        targets: Tensor,
        dtype: torch.dtype,
    ) -> Tensor:
        hidden = hidden.to(dtype)
        chosen = hidden.new_empty(len(rows), dtype=torch.float32)
        partial_sums = []
        for words, _, logits, inside in _slices(hidden, weight, temperatures, targets):
            chosen[inside] = logits[rows[inside], targets[inside] - words.start]
            peak = logits.amax(dim=1)
            partial_sums.append(logits.sub_(peak[:, None]).exp_().sum(dim=1).log_() + peak)
        normaliser = torch.stack(partial_sums).logsumexp(dim=0)
        ctx.save_for_backward(hidden, weight, temperatures, rows, targets, normaliser)
        return chosen - normaliser[rows]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        hidden, weight, temperatures, rows, targets, normaliser = ctx.saved_tensors
        # d logprob / d logit = (one-hot - softmax) / temperature
        per_target = grad / temperatures[rows]
        per_row = torch.zeros_like(normaliser).index_add_(0, rows, -per_target)
        grad_hidden = torch.zeros_like(hidden, dtype=torch.float32)
        grad_weight = torch.empty_like(weight) if ctx.needs_input_grad[1] else None
        for words, word_weights, logits, inside in _slices(hidden, weight, temperatures, targets):
            grad_logits = logits.sub_(normaliser[:, None]).exp_().mul_(per_row[:, None])
            grad_logits.index_put_((rows[inside], targets[inside] - words.start), per_target[inside], accumulate=True)
            grad_logits = grad_logits.to(hidden.dtype)
            grad_hidden += grad_logits @ word_weights
            if grad_weight is not None:
                grad_weight[words] = grad_logits.T @ hidden
        return grad_hidden, grad_weight, None, None, None, None


def _slices(
    hidden: Tensor, weight: Tensor, temperatures: Tensor, targets: Tensor
) -> Iterator[tuple[slice, Tensor, Tensor, Tensor]]:
    """Each slice of the vocabulary, its weights, its tempered float32 logits, and the targets that lie in it."""
    size = max(256, _CHUNK_ELEMENTS[hidden.device.type] // len(hidden) // 64 * 64)
    starts = range(0, len(weight), size)
    by_slice = targets.argsort(stable=True).split((targets // size).bincount(minlength=len(starts)).tolist())
    tempered = bool((temperatures != 1).any())
    for start, inside in zip(starts, by_slice, strict=True):
        words = slice(start, start + size)
        word_weights = weight[words].to(hidden.dtype)
        logits = (hidden @ word_weights.T).float()
        yield words, word_weights, logits.div_(temperatures[:, None]) if tempered else logits, inside
