"""What a loss or a reward may ask of a run: the part of a `Sampler` that generates nothing."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Protocol

from components.needs import Key
from components.types import Episode, Group

if TYPE_CHECKING:
    from components.models.prompts import PromptFormat


class Assessor(Protocol):
    """Shares the work out over the ranks. Every rank makes the same calls, and sees every episode."""

    text: PromptFormat

    def measure(self, episodes: Sequence[Episode], needs: Collection[Key]) -> None:
        """Fill in `measured`: `Old(…)` from the policy, or the log-probabilities of another model."""

    def score(self, groups: Sequence[Group]) -> None:
        """Fill in each episode's `score`."""
