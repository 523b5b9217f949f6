"""Weighted REINFORCE (Zhu et al. 2025). With `wrong` at 0 it is also RAFT's selection (Dong et al. 2023)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.advantages.base import GroupAdvantage
from components.utils.bounds import NonNegative

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class WReinforce(GroupAdvantage):
    """A = `right` for a success, and -`wrong` for a failure."""

    right: NonNegative = 0.1
    wrong: NonNegative = 1.0

    min_samples = 1
    reads_rewards = False

    def of_rewards(self, rewards: np.ndarray) -> np.ndarray:
        return self.right * rewards - self.wrong * (1 - rewards)
