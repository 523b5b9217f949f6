"""Products of activations with weights that are kept in another precision, on the CPU's kernel where it can."""

import torch
from torch import Tensor

from components.kernels.library import Kernels, accepts

_LEFT_PANEL = 48
_MOST_DEPTH = 4096
"""A panel of the right factor has to stay in a core's own cache."""


def multiply(left: Tensor, right: Tensor, kernels: Kernels | None, bias: Tensor | None = None) -> Tensor:
    """Return `left @ right + bias` in the precision of `left`, which may have leading axes."""
    rows = left.flatten(0, -2)
    if kernels and _suits(kernels, rows, right):
        result = left.new_empty(*left.shape[:-1], right.shape[1])
        _run(kernels, rows, right, None if bias is None else bias.to(left.dtype), 0, result)
        return result
    return torch.nn.functional.linear(left, right.to(left.dtype).T, None if bias is None else bias.to(left.dtype))


def add_product(total: Tensor, left: Tensor, right: Tensor, kernels: Kernels | None = None) -> None:
    """Add `left @ right`, multiplied in the precision of `left`, to `total`."""
    fits = total.shape == (len(left), right.shape[1]) and total.is_contiguous()
    if kernels and fits and accepts(total) and _suits(kernels, left, right):
        _run(kernels, left, right, total, total.shape[1], total)
    elif total.dtype == left.dtype:
        total.addmm_(left, right.to(left.dtype))
    else:
        total += left @ right.to(left.dtype)


def _suits(kernels: Kernels, left: Tensor, right: Tensor) -> bool:
    is_readable = all(accepts(each) and 1 in each.stride() and each.numel() for each in (left, right))
    has_sizes = left.shape[1] == len(right) <= _MOST_DEPTH
    return kernels.multiplies_bfloat16 and left.dtype == torch.bfloat16 and is_readable and has_sizes


def _run(kernels: Kernels, left: Tensor, right: Tensor, addend: Tensor | None, stride: int, result: Tensor) -> None:
    rows, depth = left.shape
    scratch = None
    if left.stride(1) != 1 or depth % 2 or left.stride(0) % 2:
        scratch = torch.empty(rows + -rows % _LEFT_PANEL, (depth + 1) // 2, dtype=torch.float32)
    factors: tuple[Tensor | int, ...] = left, *left.stride(), right, *right.stride()
    kernels("mixed_product", *factors, addend, stride, result, rows, right.shape[1], depth, scratch)
