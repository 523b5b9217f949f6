"""The policy that a KL term holds the trained one near. It is loaded only if some method needs it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.errors import ConfigError
from components.utils.bounds import Portion, PositiveInt, Share

if TYPE_CHECKING:
    from components.models.policy import LogprobModel, Policy


class Reference(ABC):
    @abstractmethod
    def create(self, start: Policy, load: Callable[[str], Policy]) -> LogprobModel:
        """`start` has the starting weights, under any adapter. `load` gives the model at a path."""


class Frozen(Reference):
    """The starting policy. With LoRA it is the same model with the adapter off."""

    def create(self, start: Policy, load: Callable[[str], Policy]) -> LogprobModel:
        return start.frozen()


@dataclass(frozen=True)
class Soup(Reference):
    """Frozen weights: (1 - share) × the starting model's + share × those at path (SALSA, 2024)."""

    path: str
    share: Share = 0.5

    def create(self, start: Policy, load: Callable[[str], Policy]) -> LogprobModel:
        soup = load(self.path).requires_grad_(False)
        own, other = dict(start.base_weights()), dict(soup.model.named_parameters())
        if unlike := [name for name, weight in other.items() if name not in own or own[name].shape != weight.shape]:
            raise ConfigError(
                f"algo.reference.path={self.path} cannot be averaged with the starting model: {unlike[0]} differs. "
                "Give a model that was trained from the same base."
            )
        for name, weight in other.items():
            weight.lerp_(own[name].to(weight.dtype), 1 - self.share)
        return soup


class Following(Reference):
    """A copy of the trained weights that moves towards them. It is lent to the policy itself for a pass."""

    restarts_optimiser = False
    """Whether AdamW starts afresh whenever it has moved."""

    @abstractmethod
    def pull(self, step: int) -> float:
        """The share of the way to the policy that it moves after this step."""

    def create(self, start: Policy, load: Callable[[str], Policy]) -> LogprobModel:
        return start


@dataclass(frozen=True)
class Reset(Following):
    """After every so many steps the reference becomes the policy, and AdamW starts afresh (ProRL, Liu et al. 2025)."""

    every: PositiveInt = 100
    restarts_optimiser: bool = True

    def pull(self, step: int) -> float:
        return float(step % self.every == 0)


@dataclass(frozen=True)
class MovingAverage(Following):
    """After every so many steps the reference moves that share of the way to the policy."""

    share: Portion = 0.01
    every: PositiveInt = 1

    def pull(self, step: int) -> float:
        return self.share * (step % self.every == 0)
