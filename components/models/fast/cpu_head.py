"""The chunked head on a CPU's kernels, which go over each slice of logits once forward and once backward."""

from typing import Any

import torch
from torch import Tensor

from components.kernels.layers import log_totals, scaled_softmax
from components.kernels.library import Kernels
from components.kernels.products import add_product, multiply
from components.models.fast.chunked_head import KEPT_ELEMENTS, Head, vocabulary_slices
from components.models.fast.lean_layers import gradient_in_place


def chosen_logprobs_on_cpu(
    kernels: Kernels, hidden: Tensor, head: Head, temperatures: Tensor, rows: Tensor, targets: Tensor
) -> Tensor:
    """As `chosen_logprobs`, multiplying in the precision of `hidden`, for a head without a soft cap or a bias."""
    room = 4 * KEPT_ELEMENTS["cpu"] // hidden.element_size() if torch.is_grad_enabled() else 0
    pairs, inverse = (targets * len(hidden) + rows).unique(return_inverse=True)  # In the order of their targets.
    divisors, distinct = temperatures / head.transform.scale, (pairs % len(hidden), pairs // len(hidden))
    logprobs: Tensor = _Head.apply(kernels, hidden, head.weight, divisors, *distinct, room)
    return logprobs.index_select(0, inverse)


class _Head(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        kernels: Kernels,
        hidden: Tensor,
        weight: Tensor,
        divisors: Tensor,
        rows: Tensor,
        targets: Tensor,
        room: int,
    ) -> Tensor:
        slices = vocabulary_slices(hidden, weight)
        bounds = torch.searchsorted(targets, torch.tensor([*(words.start for words in slices), len(weight)])).tolist()
        ctx.parts = list(zip(slices, map(slice, bounds, bounds[1:]), strict=True))
        """Each slice of the vocabulary, with that of the targets which lie in it."""
        ctx.kernels, ctx.total = kernels, gradient_in_place(weight)
        totals, chosen, kept = [], [], []
        for words, own in ctx.parts:
            logits = multiply(hidden, weight[words].T, kernels)
            totals.append(log_totals(kernels, logits, divisors, span=logits.shape[1]))
            chosen.append(logits[rows[own], targets[own] - words.start])
            if (room := room - logits.numel()) >= 0:
                kept.append(logits)
        total = torch.cat(totals, dim=1).logsumexp(dim=1)
        logprobs = torch.cat(chosen) / divisors[rows] - total[rows]
        ctx.save_for_backward(hidden, weight, divisors, rows, targets, total, logprobs, *kept)
        return logprobs

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        hidden, weight, divisors, rows, targets, total, logprobs, *kept = ctx.saved_tensors
        # d logprob / d logit = (one-hot - softmax) / divisor. The two nearly cancel at a likely target, so in float32.
        per_target = grad / divisors[rows]
        per_row = torch.zeros_like(divisors).index_add_(0, rows, -per_target)
        at_targets = (per_target + logprobs.exp() * per_row[rows]).to(hidden.dtype)
        grad_hidden, for_weight = torch.zeros_like(hidden, dtype=torch.float32), ctx.needs_input_grad[2]
        grad_weight = torch.zeros_like(weight) if for_weight and ctx.total is None else None
        sums = ctx.total if grad_weight is None else grad_weight
        for number, (words, own) in enumerate(ctx.parts):
            logits = kept[number] if number < len(kept) else multiply(hidden, weight[words].T, ctx.kernels)
            grad_logits = scaled_softmax(ctx.kernels, logits, divisors, total, per_row, hidden.dtype)
            grad_logits[rows[own], targets[own] - words.start] = at_targets[own]
            add_product(grad_hidden, grad_logits, weight[words], ctx.kernels)
            if for_weight:
                add_product(sums[words], grad_logits.T, hidden, ctx.kernels)
        return None, grad_hidden, grad_weight, None, None, None, None
