"""Frozen matrices that are packed into 4 bits, in bitsandbytes' format.

Each product dequantises its matrix and drops it again, so the trainer and the native engine compute exactly what a
plain model with the rounded weights does. bitsandbytes' own layers cannot hold experts, and FSDP2 cannot shard them.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from transformers.pytorch_utils import Conv1D

from components.models.sharding import whole
from components.utils.bitsandbytes_import import import_bitsandbytes
from components.utils.devices import autocast_dtype

Weights = Iterable[tuple[str, Tensor]]
Product = Callable[..., Tensor]
"""Takes rows, a matrix and `transposed=`, which is true if the matrix has its inputs before its outputs."""

_PREFIX = "packed_"
_MOST_VALUES = 2**30
"""Per call of a kernel, which counts them in 32 bits."""


@dataclass(frozen=True)
class Format:
    shape: torch.Size
    dtype: torch.dtype
    """These two are the dequantised matrix's."""
    kind: str
    """`nf4` or `fp4`."""
    block: int
    """How many consecutive values share a scale."""
    is_rounded_here: bool = False
    """Whether `model.quantize` made it, and not the checkpoint's authors."""

    @property
    def blocks(self) -> int:
        return -(-self.shape.numel() // self.block)

    def dequantized(self, codes: Tensor, scales: Tensor) -> Tensor:
        kernels, parts, step = import_bitsandbytes().functional, [], _MOST_VALUES // self.block
        for first in range(0, self.blocks, step):
            own = scales[first : first + step]
            state = kernels.QuantState(
                own, (len(own), self.block), blocksize=self.block, quant_type=self.kind, dtype=self.dtype
            )
            parts.append(kernels.dequantize_4bit(codes[first : first + step].view(-1, 1), state))
        values: Tensor = parts[0] if len(parts) == 1 else torch.cat(parts)
        return values.view(-1)[: self.shape.numel()].view(self.shape)


class PackedMatrix(nn.Module):
    """One matrix, or the stacked matrices of a layer's experts. FSDP2 divides its blocks among the ranks."""

    codes: Tensor
    """(blocks, block / 2) in uint8, with two values in each byte."""
    scales: Tensor
    """(blocks,) in float32."""

    def __init__(self, form: Format, **parts: Tensor) -> None:
        """An engine's has no parts until `shared_with` gives it the trainer's."""
        super().__init__()
        self.form = form
        for name, part in parts.items():
            self.register_parameter(name, nn.Parameter(part, requires_grad=False))

    def dequantized(self) -> Tensor:
        """If it is sharded, every rank has to ask at the same time."""
        return self.form.dequantized(whole(self.codes), whole(self.scales))

    def multiply(self, rows: Tensor, product: Product, *, transposed: bool) -> Tensor:
        output: Tensor = _Multiply.apply(rows, self.codes, self.scales, self.form, product, transposed)
        return output


def packed_matrix(module: nn.Module, name: str) -> Any:
    """The `PackedMatrix` that stands for the module's weight of that name, or None."""
    return vars(module).get("_modules", {}).get(_PREFIX + name)


def packed_matrices(model: nn.Module) -> dict[str, PackedMatrix]:
    """Each one, by the name of the weight that it stands for in the model without an adapter."""
    found = ((name, module) for name, module in model.named_modules() if isinstance(module, PackedMatrix))
    return {_weight_name(name): module for name, module in found}


def is_packed_part(name: str) -> bool:
    """Whether the parameter of that name is the codes or the scales of a packed matrix."""
    return f".{_PREFIX}" in name and name.endswith((".codes", ".scales"))


def weight_shapes(model: nn.Module) -> dict[str, torch.Size]:
    """Of each weight, whether or not it is packed. An adapted layer's has the name that it has without the adapter."""
    plain = {_weight_name(name): each.shape for name, each in model.named_parameters() if not is_packed_part(name)}
    return plain | {name: matrix.form.shape for name, matrix in packed_matrices(model).items()}


def set_packed(model: nn.Module, name: str, matrix: PackedMatrix) -> None:
    """Put it in the place of the model's weight of that name. Reading that weight then gives a dequantised copy."""
    owner, _, own_name = name.rpartition(".")
    module = model.get_submodule(owner)
    delattr(module, own_name)
    module.add_module(_PREFIX + own_name, matrix)
    if not isinstance(module, _HasPacked):
        module.__class__ = _with_packed(type(module))  # type: ignore[arg-type]


def unpack(model: nn.Module) -> None:
    """Turn each packed matrix into a plain weight with the same values."""
    for module in [each for each in model.modules() if isinstance(each, _HasPacked)]:
        module.__class__ = type(module).__bases__[-1]
        for name, child in list(module.named_children()):
            if isinstance(child, PackedMatrix):
                delattr(module, name)
                module.register_parameter(name.removeprefix(_PREFIX), nn.Parameter(child.dequantized()))


def dequantized(model: nn.Module, weights: Weights) -> Iterator[tuple[str, Tensor]]:
    """Pass the model's weights on, with the two parts of each packed one replaced by its values."""
    matrices, parts = packed_matrices(model), {}
    for name, weight in weights:
        owner, _, part = name.rpartition(".")
        if not is_packed_part(name):
            yield name, weight
            continue
        parts[part] = weight
        if len(parts) == 2:
            yield _weight_name(owner), matrices[_weight_name(owner)].form.dequantized(**parts)
            parts = {}


def pack_like(served: nn.Module, trained: nn.Module) -> None:
    """Give an engine's model an empty packed matrix wherever the trainer's has one."""
    for name, matrix in packed_matrices(trained).items():
        set_packed(served, name, PackedMatrix(matrix.form))


def shared_with(served: Any, weights: Weights) -> Iterator[tuple[str, Tensor]]:
    """Give an engine's model the parts of packed matrices, and pass all other weights on.

    They never change, so on the trainer's device they need no copy.
    """
    matrices = {name: module for name, module in served.named_modules() if isinstance(module, PackedMatrix)}
    for name, weight in weights:
        owner, _, part = name.rpartition(".")
        if owner not in matrices:
            yield name, weight
        elif not hasattr(matrices[owner], part):
            setattr(matrices[owner], part, weight.detach().to(served.device))


def _weight_name(module_name: str) -> str:
    return module_name.replace(".base_layer.", ".").replace(f".{_PREFIX}", ".")


class _HasPacked(nn.Module):
    def __getattr__(self, name: str) -> Any:
        matrix = packed_matrix(self, name)
        return super().__getattr__(name) if matrix is None else matrix.dequantized()


@functools.cache
def _with_packed(kind: Any) -> Any:
    """A subclass of the same name. A layer with a forward pass of its own keeps that, and reads a dequantised copy."""
    is_usual = kind.forward in (nn.Linear.forward, Conv1D.forward)
    return type(kind.__name__, (_HasPacked, kind), {"forward": _linear_forward} if is_usual else {})


def _linear_forward(layer: Any, inputs: Tensor) -> Tensor:
    rows = inputs.to(autocast_dtype(inputs))
    output: Tensor = layer.packed_weight.multiply(rows, _linear, transposed=isinstance(layer, Conv1D))
    return output if layer.bias is None else output + layer.bias.to(output.dtype)


def _linear(rows: Tensor, matrix: Tensor, *, transposed: bool) -> Tensor:
    return linear(rows, (matrix.T if transposed else matrix).to(rows.dtype))


class _Multiply(torch.autograd.Function):
    """It saves the packed matrix for the backward pass. Autograd would save the dequantised one of every layer."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, codes: Tensor, scales: Tensor, form: Format, product: Product, transposed: bool
    ) -> Tensor:
        ctx.save_for_backward(codes, scales)
        ctx.form, ctx.product, ctx.transposed = form, product, transposed
        return product(rows, form.dequantized(codes, scales), transposed=transposed)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        matrix = ctx.form.dequantized(*ctx.saved_tensors)
        return ctx.product(grad, matrix, transposed=not ctx.transposed), None, None, None, None, None
