"""Multiplying each of many rows with the matrix of its own expert."""

import functools
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from components.kernels.library import Kernels
from components.kernels.products import add_product, multiply
from components.models.current_pass import current
from components.models.fast.lean_layers import gradient_in_place

_ALIGNMENT = 16
"""torch's grouped product takes only widths that are a multiple of this many bytes."""


@dataclass(frozen=True)
class Groups:
    """Which expert each row belongs to. The rows are sorted by expert."""

    numbers: Tensor
    """(rows,): each row's expert."""
    ends: Tensor
    """(experts,): where each expert's rows end."""
    largest: int
    """No expert has more rows than this."""

    @functools.cached_property
    def sizes(self) -> list[int]:
        """How many rows each expert has. On a GPU, reading this waits for the device."""
        return self.ends.diff(prepend=self.ends.new_zeros(1)).tolist()


def grouped_linear(rows: Tensor, weight: Tensor, groups: Groups, *, transposed: bool = False) -> Tensor:
    """`rows` is (rows, inputs), and sets the precision. The result is (rows, outputs).

    `weight` is (experts, outputs, inputs), or (experts, inputs, outputs) if it is `transposed`.
    """
    output: Tensor = _GroupedLinear.apply(rows, weight, groups, transposed)
    return output


def linear_one_by_one(rows: Tensor, weight: Tensor, groups: Groups, *, transposed: bool = False) -> Tensor:
    """The same as `grouped_linear`, as a plain loop over the experts."""
    matrices = (weight if transposed else weight.mT).to(rows.dtype)
    return torch.cat([part @ matrix for part, matrix in zip(rows.split(groups.sizes), matrices, strict=True)])


def padded_product(rows: Tensor, matrices: Tensor, groups: Groups) -> Tensor:
    """Give every expert the same number of rows, and multiply in one batch. `matrices` is (experts, inputs, outputs).

    No shape depends on the routing, so a CUDA graph can record it.
    """
    starts = pad(groups.ends, (1, 0))[groups.numbers]
    places = groups.numbers * groups.largest + torch.arange(len(rows), device=rows.device) - starts
    batch = rows.new_zeros(len(matrices) * groups.largest, rows.shape[1]).index_copy_(0, places, rows)
    return torch.bmm(batch.unflatten(0, (len(matrices), -1)), matrices).flatten(0, 1).index_select(0, places)


class _GroupedLinear(torch.autograd.Function):
    """It saves no copy of the weights in the compute precision, but makes one again in the backward pass."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, groups: Groups, transposed: bool) -> Tensor:
        ctx.save_for_backward(rows if weight.requires_grad else None, weight)
        ctx.groups, ctx.transposed, ctx.total = groups, transposed, gradient_in_place(weight)
        ctx.kernels = current().kernels
        return _product(rows, weight if transposed else weight.mT, groups, ctx.kernels)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        grad_rows = grad_weight = None
        if ctx.needs_input_grad[0]:
            grad_rows = _product(grad, weight.mT if ctx.transposed else weight, ctx.groups, ctx.kernels)
        if ctx.needs_input_grad[1]:
            left, right = (rows, grad) if ctx.transposed else (grad, rows)
            if ctx.total is not None and not grad.is_cuda:  # A CPU loops over the experts anyway.
                sizes = ctx.groups.sizes
                for total, first, second in zip(ctx.total, left.split(sizes), right.split(sizes), strict=True):
                    add_product(total, first.T, second, ctx.kernels)
            else:
                grad_weight = torch._grouped_mm(_aligned(left).T, _aligned(right), offs=ctx.groups.ends)
                grad_weight = grad_weight[:, : left.shape[1], : right.shape[1]]
        return grad_rows, grad_weight, None, None


def _product(rows: Tensor, matrices: Tensor, groups: Groups, kernels: Kernels | None) -> Tensor:
    """`matrices` is (experts, inputs, outputs), in any precision."""
    if kernels and kernels.multiplies_bfloat16 and rows.dtype == torch.bfloat16 != matrices.dtype:
        parts = zip(rows.split(groups.sizes), matrices, strict=True)
        return torch.cat([multiply(part, matrix, kernels) for part, matrix in parts])
    matrices = matrices.to(rows.dtype)
    if rows.is_cuda and torch.cuda.is_current_stream_capturing() and not _has_kernel(rows):
        return padded_product(rows, matrices, groups)
    inputs, outputs = matrices.shape[1:]
    step = _ALIGNMENT // rows.element_size()
    if inputs % step or outputs % step:
        matrices = pad(matrices, (0, -outputs % step, 0, -inputs % step)).contiguous()
    product: Tensor = torch._grouped_mm(_aligned(rows), matrices, offs=groups.ends)
    return product[:, :outputs].contiguous()


def _has_kernel(rows: Tensor) -> bool:
    """Whether torch's grouped product is one kernel on this GPU. Otherwise it reads `ends` on the host."""
    return rows.dtype == torch.bfloat16 and torch.cuda.get_device_capability(rows.device)[0] in (9, 10)


def _aligned(rows: Tensor) -> Tensor:
    missing = -rows.shape[1] % (_ALIGNMENT // rows.element_size())
    return (pad(rows, (0, missing)) if missing else rows).contiguous()
