"""Norms, gates, rotary embeddings and softmaxes on a CPU. `source/layers.cpp` has their formulas."""

from typing import Any

import torch
from torch import Tensor

from components.kernels.library import Kernels, with_strides

_NORM_PARTS = 16


def rms_norm(kernels: Kernels, states: Tensor, weight: Tensor, offset: float, eps: float, dtype: torch.dtype) -> Tensor:
    """Normalise the last axis in float32, scale it by `offset + weight`, and return it in `dtype`."""
    if not torch.is_grad_enabled():
        return _normalised(kernels, states.contiguous(), weight, offset, eps, dtype, None)
    normed: Tensor = _RmsNorm.apply(kernels, states.contiguous(), weight, offset, eps, dtype)
    return normed


def gated(kernels: Kernels, gate: Tensor, up: Tensor) -> Tensor:
    """Return silu(gate) × up. The two may be parts of one wider tensor."""
    if not (gate.ndim == 3 and len(gate) == 1 and gate.stride() == up.stride() and gate.stride(2) == 1):
        gate, up = gate.contiguous(), up.contiguous()
    result: Tensor = _Gated.apply(kernels, gate, up) if torch.is_grad_enabled() else _gated(kernels, gate, up)
    return result


def rotate(kernels: Kernels, states: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    """Apply a rotary embedding of (1, tokens, turned width) to (1, heads, tokens, width)."""
    arguments = kernels, states, cosines.contiguous(), sines.contiguous()
    rotated: Tensor = _Rotate.apply(*arguments) if torch.is_grad_enabled() else _rotated(*arguments, transposed=False)
    return rotated


def log_totals(kernels: Kernels, logits: Tensor, temperatures: Tensor, span: int) -> Tensor:
    """(rows, spans): the logsumexp of each `span` columns of logits / temperatures. It has no gradient."""
    rows, width = logits.shape
    result = torch.empty(rows, -(-width // span), dtype=torch.float32)
    kernels("log_totals", logits.contiguous(), temperatures.float().contiguous(), result, rows, width, span)
    return result


def scaled_softmax(
    kernels: Kernels, logits: Tensor, temperatures: Tensor, totals: Tensor, factors: Tensor, dtype: torch.dtype
) -> Tensor:
    """Return exp(logits / temperatures - totals) × factors, where each of those three has a value for each row."""
    result = torch.empty(logits.shape, dtype=dtype)
    by_row = (each.float().contiguous() for each in (temperatures, totals, factors))
    kernels("scaled_softmax", logits.contiguous(), *by_row, result, *logits.shape)
    return result


def _normalised(
    kernels: Kernels,
    states: Tensor,
    weight: Tensor,
    offset: float,
    eps: float,
    dtype: torch.dtype,
    scales: Tensor | None,
) -> Tensor:
    result, width = torch.empty_like(states, dtype=dtype), states.shape[-1]
    kernels("rms_norm", states, weight, float(offset), float(eps), result, scales, states.numel() // width, width)
    return result


class _RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernels: Kernels, states: Tensor, weight: Tensor, offset: float, eps: float, dtype: torch.dtype
    ) -> Tensor:
        scales = torch.empty(states.shape[:-1], dtype=torch.float32)
        result = _normalised(kernels, states, weight, offset, eps, dtype, scales)
        ctx.kernels, ctx.offset = kernels, float(offset)
        ctx.save_for_backward(states, weight, scales)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        states, weight, scales = ctx.saved_tensors
        grad_states, grad_weight = torch.empty_like(states), scales.new_zeros(_NORM_PARTS, len(weight))
        given = grad.contiguous(), states, weight, ctx.offset, scales
        ctx.kernels("rms_norm_backward", *given, grad_states, grad_weight, _NORM_PARTS, scales.numel(), len(weight))
        return None, grad_states, grad_weight.sum(dim=0) if ctx.needs_input_grad[2] else None, None, None, None


def _rows(gate: Tensor) -> tuple[int, int, int]:
    """The distance between its rows, their number and their width."""
    width = gate.shape[-1]
    return width if gate.is_contiguous() else gate.stride(-2), gate.numel() // width, width


def _gated(kernels: Kernels, gate: Tensor, up: Tensor) -> Tensor:
    result, (stride, rows, width) = gate.new_empty(gate.shape), _rows(gate)
    kernels("gated", gate, up, stride, result, rows, width)
    return result


class _Gated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: Kernels, gate: Tensor, up: Tensor) -> Tensor:
        ctx.kernels = kernels
        ctx.save_for_backward(gate, up)
        return _gated(kernels, gate, up)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        gate, up = ctx.saved_tensors
        grad_gate, grad_up, (stride, rows, width) = gate.new_empty(gate.shape), up.new_empty(up.shape), _rows(gate)
        ctx.kernels("gated_backward", grad.contiguous(), gate, up, stride, grad_gate, grad_up, rows, width)
        return None, grad_gate, grad_up


def _rotated(kernels: Kernels, states: Tensor, cosines: Tensor, sines: Tensor, *, transposed: bool) -> Tensor:
    _, heads, tokens, width = states.shape
    result, sizes = states.new_empty(1, tokens, heads, width), (tokens, heads, width, cosines.shape[2])
    kernels("rotate", *with_strides(states), cosines, sines, int(transposed), result, *sizes)
    return result.transpose(1, 2)


class _Rotate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: Kernels, states: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
        ctx.kernels = kernels
        ctx.save_for_backward(cosines, sines)
        return _rotated(kernels, states, cosines, sines, transposed=False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, _rotated(ctx.kernels, grad, *ctx.saved_tensors, transposed=True), None, None
