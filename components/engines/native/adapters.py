"""A LoRA adapter beside the native engine's weights. Merged into bfloat16 weights, most of it would be rounded away."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol

from torch import Tensor, nn
from torch.nn.functional import linear

from components.models.moe.experts import set_adapter

if TYPE_CHECKING:
    from components.models.lora import Factors


class Handle(Protocol):
    def remove(self) -> None: ...


def attach(model: Any, factors: Iterable["Factors"]) -> list[Handle]:
    """Make each named layer compute with its adapter, until its handle is removed."""
    handles: list[Handle] = []
    for each in factors:
        down, up = (matrix.to(model.device, model.dtype, copy=True) for matrix in (each.down, each.up))
        if down.ndim == 3:
            owner, _, matrix = each.name.rpartition(".")
            handles.append(_OfExperts(model.get_submodule(owner), matrix, down, up))
        else:
            # DoRA's gain is near 1, where bfloat16 is coarse.
            excess = None if each.gain is None else (each.gain - 1).to(down)
            handles.append(model.get_submodule(each.name).register_forward_hook(_LowRank(down, up, excess)))
    return handles


class _LowRank:
    def __init__(self, down: Tensor, up: Tensor, excess_gain: Tensor | None) -> None:
        self._down, self._up, self._excess_gain = down, up, excess_gain

    def __call__(self, layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        output = output + linear(linear(inputs[0], self._down), self._up)
        if self._excess_gain is None:
            return output
        return output.addcmul(output if layer.bias is None else output - layer.bias, self._excess_gain)


class _OfExperts:
    enabled, scale = True, 1.0

    def __init__(self, experts: nn.Module, matrix: str, down: Tensor, up: Tensor) -> None:
        self._experts, self._matrix, self.down, self.up = experts, matrix, down, up
        set_adapter(experts, matrix, self)

    def remove(self) -> None:
        if getattr(self._experts, f"lora_{self._matrix}") is self:  # The next adapter may have taken its place.
            set_adapter(self._experts, self._matrix, None)
