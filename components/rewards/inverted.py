"""The control that rewards wrong answers (Shao et al. 2025)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from components.rewards.composite import Composite
from components.rewards.scoring.failures import score_safely
from components.types import Episode, Score


class Inverted(Composite):
    """R = 1 - c, for base's verdict c. Accuracy stays the true one."""

    def __init__(self, base: Any) -> None:
        super().__init__({"base": base})

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        return [
            score if score.reward is None else replace(score, reward=float(not score.solved), success=None)
            for score in score_safely(self.parts["base"], episodes)
        ]
