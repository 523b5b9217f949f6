"""What a loss or a reward may ask of a run: the part of a `Sampler` that generates nothing."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from components.types import AuxiliaryBatch, Episode, Group
from components.types.needs import Key

if TYPE_CHECKING:
    from components.models.chat.prompts import PromptFormat
    from components.models.role import Role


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

    def role(self, name: str) -> Role:
        """The model `models.NAME`, or the `policy`. A component lists the names that it uses in its `roles`."""

    def hinted_prompt(self, episode: Episode, hint: str) -> list[int] | None:
        """The episode's prompt with as much of the hint appended as fits, or None if none of it fits."""


@runtime_checkable
class TrainsModels(Protocol):
    """A reward, a loss or any other component with this method is asked once a step for further batches."""

    def auxiliary_batches(
        self, sampled: Sequence[Group], kept: Sequence[Group], run_context: RunContext
    ) -> Sequence[AuxiliaryBatch]:
        """`sampled` are all of the step's scored groups, and `kept` those that the filters left for the policy."""
