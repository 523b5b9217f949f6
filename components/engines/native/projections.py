"""An engine's linear layers, laid out for the few rows of a decoding step.

Layers that read one input become one product. On a CPU its matrix is held in the layout of Baton's kernel, or else in
oneDNN's. A plain product would copy it into such a layout again at every call.
"""

import functools
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from components.kernels import packed_linear
from components.kernels.library import Kernels
from components.utils.notices import notice

_SIBLINGS = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))
_USUAL_ROWS = 64


class Projections:
    def __init__(self, model: Any, kernels: Kernels | None = None) -> None:
        self._packed: list[_Product] = []
        for layers in (layers for module in model.modules() for layers in _with_one_input(module)):
            if kernels and packed_linear.can_pack(kernels, layers[0].weight):
                self._packed.append(_KernelProduct(layers, kernels))
            else:
                product = _Product(layers)
                self._packed += [product] if can_pack(model.device, model.dtype) else []
        self._embedding = model.get_input_embeddings().weight

    @contextmanager
    def writable(self) -> Iterator[None]:
        """Unpack the weights so that they can be overwritten.

        Outside this block, the layers' own weights may be empty.
        """
        for product in self._packed:
            product.unpack()
        yield
        for product in self._packed:
            product.pack(kept=self._embedding)


def can_pack(device: torch.device, dtype: torch.dtype) -> bool:
    has_onednn = device.type == "cpu" and platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()
    return has_onednn and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _with_one_input(parent: nn.Module) -> Iterator[list[nn.Linear]]:
    layers = {name: child for name, child in parent.named_children() if type(child) is nn.Linear}
    for names in _SIBLINGS:
        if all(name in layers for name in names) and len({layers[name].bias is None for name in names}) == 1:
            yield [layers.pop(name) for name in names]
    yield from ([layer] for layer in layers.values())


class _Product:
    """Several linear layers as one matrix product.

    Their weights and biases keep their names, as views of the joint ones.
    """

    def __init__(self, layers: Sequence[nn.Linear]) -> None:
        self._parts = [layer.weight for layer in layers]
        self._sizes, self._width = [layer.out_features for layer in layers], layers[0].in_features
        self._weight = self._joined(self._parts)
        self._bias = None if layers[0].bias is None else self._joined([layer.bias for layer in layers])
        self._can_pack = True
        self._input: Tensor | None = None
        self._outputs: dict[int, Tensor] = {}
        for number, layer in enumerate(layers):
            vars(layer)["forward"] = functools.partial(self._output, number)

    def pack(self, kept: Tensor) -> None:
        if not self._can_pack:
            return
        try:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, _USUAL_ROWS)
        except RuntimeError as error:
            self._give_up_packing(error)
            return
        self._empty_parts(kept)

    def _empty_parts(self, kept: Tensor) -> None:
        for part in self._parts:
            if part is not kept:
                part.data = part.new_empty(0)

    def unpack(self) -> None:
        if self._parts[0].numel() and self._weight.is_mkldnn:  # A tied head.
            self._weight = self._parts[0].data
        elif self._weight.is_mkldnn:
            self._weight = self._viewed_by(self._parts, self._parts[0].new_empty(sum(self._sizes), self._width))

    def _joined(self, parts: Sequence[Tensor]) -> Tensor:
        return parts[0].data if len(parts) == 1 else self._viewed_by(parts, torch.cat(list(parts)))

    def _viewed_by(self, parts: Sequence[Tensor], whole: Tensor) -> Tensor:
        for part, view in zip(parts, whole.split(self._sizes), strict=True):
            part.data = view
        return whole

    def _output(self, number: int, inputs: Tensor) -> Tensor:
        """The first layer to be called computes for all of them."""
        if len(self._sizes) == 1:
            return self._multiply(inputs)
        if inputs is not self._input or number not in self._outputs:
            self._outputs = dict(enumerate(self._multiply(inputs).split_with_sizes(self._sizes, dim=-1)))
        output = self._outputs.pop(number)
        self._input = inputs if self._outputs else None
        return output

    def _multiply(self, inputs: Tensor) -> Tensor:
        if self._weight.is_mkldnn:
            try:
                product: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, "none", [], "")
                return product
            except RuntimeError as error:
                self._give_up_packing(error)
        return linear(inputs, self._weight, self._bias)

    def _give_up_packing(self, error: RuntimeError) -> None:
        notice(f"Decoding goes on without oneDNN's packed weights: {str(error).splitlines()[0]}")
        self._can_pack = False
        if self._weight.is_mkldnn:
            with torch.inference_mode(False), torch.no_grad():
                packed = self._weight
                self.unpack()
                self._weight.copy_(packed.to_dense())


class _KernelProduct(_Product):
    """The same on Baton's kernel, which packs the weights in the memory that they are written to."""

    def __init__(self, layers: Sequence[nn.Linear], kernels: Kernels) -> None:
        super().__init__(layers)
        self._matrix = packed_linear.PackedMatrix(kernels, sum(self._sizes), self._width, self._weight.dtype)
        self._is_packed = False

    def pack(self, kept: Tensor) -> None:
        if self._weight is not self._matrix.rows:  # At the first time, and for a tied head.
            self._matrix.rows.copy_(self._weight)
        if self._parts[0] is not kept:
            self._weight = self._matrix.rows
        self._matrix.pack()
        self._empty_parts(kept)
        self._is_packed = True

    def unpack(self) -> None:
        self._is_packed = False
        self._viewed_by(self._parts, self._weight)

    def _multiply(self, inputs: Tensor) -> Tensor:
        return self._matrix.multiply(inputs, self._bias) if self._is_packed else super()._multiply(inputs)
