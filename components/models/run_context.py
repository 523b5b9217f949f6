"""What a loss or a reward may ask of a run: the part of a `Sampler` that generates nothing."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from components.types import Episode, Group
from components.types.needs import Key

if TYPE_CHECKING:
    from components.models.chat.prompts import PromptFormat


@dataclass(frozen=True)
class Progress:
    """How far training has come. Outside training it keeps these defaults."""

    step: int = 0
    """How many steps are complete."""
    steps: int = 1
    """How many there will be."""
    steps_per_epoch: float = 1.0
    """How many steps draw as many tasks as the training data has."""


class RunContext(Protocol):
    """The controller implements it. Each call shares its work out over the ranks."""

    @property
    def text(self) -> PromptFormat:
        """Turns text into the policy's tokens, and back."""

    @property
    def progress(self) -> Progress: ...

    def measure(self, episodes: Sequence[Episode], needs: Collection[Key]) -> None:
        """Fill in `measured`: `Old(…)` from the policy, or the log-probabilities of another model."""

    def score(self, groups: Sequence[Group]) -> None:
        """Fill in each episode's `score`."""
