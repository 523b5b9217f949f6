"""The reference model, which a KL term keeps the policy close to. It is loaded only if some method needs it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.errors import ConfigError
from components.utils.bounds import Portion, PositiveInt, Share

if TYPE_CHECKING:
    from components.models.policy import LogprobModel, Policy

NO_4_BIT_SOUP = (
    "algo/reference=soup averages plain weights, and the starting model's are in 4 bits. "
    "Set algo/reference=frozen, or start from a model that is not quantised."
)


class Reference(ABC):
    """Says which weights the reference model has."""

    is_starting_policy = False
    follows_policy = False
    """Whether it is a copy of the trained weights that moves towards them, in place of a model of its own."""
    restarts_optimiser = False
    """Whether AdamW's state is reset whenever the reference has moved."""

    def pull(self, step: int) -> float:
        """The fraction of the distance to the policy that the reference moves after this step."""
        return 0.0

    @abstractmethod
    def create(self, start: Policy, load: Callable[[str], Policy]) -> LogprobModel:
        """`start` has the starting weights, under any adapter. `load` gives the model at a path."""


class Frozen(Reference):
    """The starting policy. With LoRA it is the same model with the adapter off."""

    is_starting_policy = True

    def create(self, start: Policy, load: Callable[[str], Policy]) -> LogprobModel:
        return start.frozen()


@dataclass(frozen=True)
class Soup(Reference):
    """Frozen weights: (1 - share) × the starting model's + share × those at path (SALSA, 2024)."""

    path: str
    share: Share = 0.5

    def create(self, start: Policy, load: Callable[[str], Policy]) -> LogprobModel:
        from components.models.quantization.packed import packed_matrices

        if packed_matrices(start.model):  # A checkpoint that comes so.
            raise ConfigError(NO_4_BIT_SOUP)
        soup = load(self.path).requires_grad_(False)
        if unlike := soup.first_unlike(start):
            raise ConfigError(
                f"algo.reference.path={self.path} cannot be averaged with the starting model: {unlike} differs. "
                "Give a model that was trained from the same base."
            )
        soup.move_towards(start, 1 - self.share)
        return soup


class Following(Reference):
    """A reference that is a copy of the trained weights, and moves towards them.

    There is no second model: the copy is swapped into the policy for the reference's forward passes.
    """

    follows_policy = True

    def create(self, start: Policy, load: Callable[[str], Policy]) -> LogprobModel:
        return start


@dataclass(frozen=True)
class Reset(Following):
    """Every `every` steps, the reference is set to the policy and AdamW is reset (ProRL, Liu et al. 2025)."""

    every: PositiveInt = 100
    restarts_optimiser: bool = True

    def pull(self, step: int) -> float:
        return float(step % self.every == 0)


@dataclass(frozen=True)
class MovingAverage(Following):
    """Every `every` steps, the reference moves that `share` of the way to the policy."""

    share: Portion = 0.01
    every: PositiveInt = 1

    def pull(self, step: int) -> float:
        return self.share * (step % self.every == 0)
