"""Statistics of the last layer's hidden states."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.types.needs import HiddenStates, HiddenStatistic

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class States(HiddenStatistic):
    """The states themselves, with their gradient. The shape is (tokens, width)."""

    def __call__(self, hidden: HiddenStates) -> Tensor:
        return hidden.states


@dataclass(frozen=True)
class MeanState(HiddenStatistic):
    """An episode's mean state, of shape (width,)."""

    per_episode = True

    def __call__(self, hidden: HiddenStates) -> Tensor:
        return hidden.states.detach().sum(dim=0, keepdim=True) / max(len(hidden.states), 1)
