"""Weighted REINFORCE (Zhu et al. 2025). With `wrong` at 0 it is also RAFT's selection (Dong et al. 2023)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.advantages.base import GroupAdvantage
from components.types import Group
from components.utils.bounds import NonNegative

if TYPE_CHECKING:
    import numpy as np

_FEW_SUCCESSES = 0.1
"""On the toy task it learns nothing from a pass rate of 2.5%, and does learn from 19.5%."""


@dataclass(frozen=True)
class WReinforce(GroupAdvantage):
    """A = `right` for a success, and -`wrong` for a failure."""

    right: NonNegative = 0.1
    wrong: NonNegative = 1.0

    min_samples = 1
    reads_rewards = False

    def of_rewards(self, rewards: np.ndarray) -> np.ndarray:
        return self.right * rewards - self.wrong * (1 - rewards)

    def hindrance(self, groups: Sequence[Group]) -> str | None:
        successes = [success for group in groups for success in group.successes]
        if self.wrong <= self.right or sum(successes) >= _FEW_SUCCESSES * len(successes):
            return None
        return (
            f"under {_FEW_SUCCESSES:.0%} of the samples succeeded. This method has no baseline, so it pushes away from "
            "nearly every sample, which is mostly noise. Train with algo=grpo first and give that run as model.path, "
            "or use easier data."
        )
