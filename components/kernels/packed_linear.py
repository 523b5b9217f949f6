"""A weight matrix in the layout in which the kernel for a decoding step's few rows reads it."""

import torch
from torch import Tensor

from components.kernels.library import Kernels


def can_pack(kernels: Kernels, weight: Tensor) -> bool:
    if weight.dtype != torch.bfloat16:
        return weight.dtype == torch.float32
    return kernels.multiplies_bfloat16 and weight.shape[1] % 2 == 0


class PackedMatrix:
    """Fill `rows` with the weight, and then call `pack`, which rearranges them in place."""

    def __init__(self, kernels: Kernels, outputs: int, inputs: int, dtype: torch.dtype) -> None:
        self._kernels, self._outputs = kernels, outputs
        self._panels = torch.zeros(outputs + -outputs % kernels("panel_width"), inputs, dtype=dtype)
        self._depth = inputs * dtype.itemsize // 4
        self.rows = self._panels[:outputs]

    def pack(self) -> None:
        self._panels[self._outputs :] = 0
        self._kernels("pack_panels", self._panels, len(self._panels), self._depth)

    def multiply(self, inputs: Tensor, bias: Tensor | None) -> Tensor:
        *leading, width = inputs.shape
        if (width, inputs.dtype) != (self._panels.shape[1], self._panels.dtype):
            raise ValueError(f"Inputs of {inputs.shape} in {inputs.dtype} do not suit these weights")
        result, sizes = inputs.new_empty(*leading, self._outputs), (inputs.numel() // width, self._outputs, self._depth)
        self._kernels("packed_linear", inputs.contiguous(), self._panels, bias, result, *sizes)
        return result
