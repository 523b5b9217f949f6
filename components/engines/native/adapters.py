"""A LoRA adapter beside the native engine's weights. Merged into bfloat16 weights, most of it would be rounded away."""

from collections.abc import Iterable

from torch import Tensor, nn
from torch.nn.functional import linear
from torch.utils.hooks import RemovableHandle


def attach(model: nn.Module, factors: Iterable[tuple[str, Tensor, Tensor]]) -> list[RemovableHandle]:
    """Add `up @ down @ input` to the output of each named layer, until its handle is removed."""
    handles = []
    for name, down, up in factors:
        layer = model.get_submodule(name)
        weight = layer.get_parameter("weight")
        handles.append(layer.register_forward_hook(_LowRank(down.to(weight, copy=True), up.to(weight, copy=True))))
    return handles


class _LowRank:
    def __init__(self, down: Tensor, up: Tensor) -> None:
        self._down, self._up = down, up

    def __call__(self, layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        return output + linear(linear(inputs[0], self._down), self._up)
