"""Log-probabilities of chosen tokens, in bounded memory for any sequence length and vocabulary size."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from components.kernels.products import add_product
from components.models.fast.lean_layers import gradient_in_place
from components.models.fast.model_head import LogitTransform

SLICE_ELEMENTS = {"cpu": 2**20, "cuda": 2**27}
"""Logits worked on at once: few enough to stay in a CPU's cache, and enough to keep a GPU busy."""
KEPT_ELEMENTS = {"cpu": 2**25, "cuda": 2**29}
"""Probabilities kept for the backward pass. Those beyond are computed again."""


@dataclass(frozen=True)
class Head:
    """A model's last linear layer, and what the model does to its output."""

    weight: Tensor
    """(vocabulary, width)."""
    bias: Tensor | None = None
    transform: LogitTransform = field(default_factory=LogitTransform)

    def logits(self, hidden: Tensor, words: slice = slice(None)) -> Tensor:
        """(rows, words), multiplying in the precision of `hidden`."""
        bias = None if self.bias is None else self.bias[words].to(hidden.dtype)
        return self.transform(linear(hidden, self.weight[words].to(hidden.dtype), bias))


def chosen_logprobs(
    hidden: Tensor,
    head: Head,
    temperatures: Tensor,
    rows: Tensor,
    targets: Tensor,
    dtype: torch.dtype,
    *,
    is_scaled: bool = True,
) -> Tensor:
    """`log_softmax(head.logits(hidden) / temperatures[:, None])[rows, targets]` in float32, multiplying in `dtype`.

    hidden is (rows, width). A row may have several targets: responses part there.
    Without `is_scaled` all temperatures are 1. The caller says so, since reading that from a GPU would wait for it.
    """
    # A soft cap's derivative needs the logits, so with one they are computed again anyway.
    room = KEPT_ELEMENTS[hidden.device.type] if torch.is_grad_enabled() and head.transform.softcap is None else 0
    logprobs: Tensor = _ChunkedHead.apply(
        hidden.to(dtype), head.weight, head.bias, head.transform, temperatures, rows, targets, room, is_scaled
    )
    return logprobs


class _ChunkedHead(torch.autograd.Function):
    """Takes a softmax within each slice of the vocabulary, and joins the slices by their totals."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        transform: LogitTransform,
        temperatures: Tensor,
        rows: Tensor,
        targets: Tensor,
        room: int,
        is_scaled: bool,
    ) -> Tensor:
        ctx.slices, ctx.total, ctx.transform = vocabulary_slices(hidden, weight), gradient_in_place(weight), transform
        ctx.divisor = temperatures[:, None] if is_scaled else None
        head, chosen = Head(weight, bias, transform), hidden.new_zeros(len(rows), dtype=torch.float32)
        log_totals, kept = [], []
        for words in ctx.slices:
            logits = _divided(head.logits(hidden, words), ctx.divisor)
            columns, inside = _columns(targets, words)
            chosen = torch.where(inside, logits[rows, columns], chosen)
            within = logits.softmax(dim=1, dtype=torch.float32)
            log_totals.append(logits.amax(dim=1) - within.amax(dim=1).log())
            if (room := room - within.numel()) >= 0:
                kept.append(within)
        by_slice = torch.stack(log_totals)
        ctx.save_for_backward(hidden, weight, bias, temperatures, rows, targets, by_slice.softmax(dim=0), *kept)
        return chosen - by_slice.logsumexp(dim=0)[rows]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        hidden, weight, bias, temperatures, rows, targets, shares, *kept = ctx.saved_tensors
        _, for_weight, for_bias = ctx.needs_input_grad[:3]
        # d logprob / d logit = (one-hot - softmax) / temperature
        per_target = grad * ctx.transform.scale / temperatures[rows]
        per_row = shares * torch.zeros_like(temperatures).index_add_(0, rows, -per_target)
        grad_hidden = torch.zeros_like(hidden, dtype=torch.float32)
        grad_weight = torch.zeros_like(weight) if for_weight and ctx.total is None else None
        grad_bias = torch.zeros_like(bias) if for_bias else None
        total = ctx.total if grad_weight is None else grad_weight
        for number, words in enumerate(ctx.slices):
            word_weights = weight[words].to(hidden.dtype)
            if number < len(kept):
                within = kept[number]
            else:
                logits = Head(word_weights, None if bias is None else bias[words], ctx.transform).logits(hidden)
                within = _divided(logits, ctx.divisor).softmax(dim=1, dtype=torch.float32)
            grad_logits = within.mul_(per_row[number, :, None])
            columns, inside = _columns(targets, words)
            grad_logits.index_put_((rows, columns), per_target.where(inside, 0.0), accumulate=True)
            if ctx.transform.softcap is not None:  # d tanh(x) / dx = 1 - tanh(x)²
                grad_logits.mul_(1 - (logits / ctx.transform.softcap).square())
            if grad_bias is not None:
                grad_bias[words] = grad_logits.sum(dim=0)
            grad_logits = grad_logits.to(hidden.dtype)
            add_product(grad_hidden, grad_logits, word_weights)
            if for_weight:
                add_product(total[words], grad_logits.T, hidden)
        return grad_hidden, grad_weight, grad_bias, *[None] * 6


def vocabulary_slices(hidden: Tensor, weight: Tensor) -> list[slice]:
    size = max(256, SLICE_ELEMENTS[hidden.device.type] // len(hidden) // 64 * 64)
    return [slice(start, min(start + size, len(weight))) for start in range(0, len(weight), size)]


def _columns(targets: Tensor, words: slice) -> tuple[Tensor, Tensor]:
    """A column of the slice for each target, and whether it is really that target's."""
    nearest = targets.clamp(words.start, words.stop - 1)
    return nearest - words.start, nearest == targets


def _divided(logits: Tensor, divisor: Tensor | None) -> Tensor:
    return logits if divisor is None else logits / divisor
