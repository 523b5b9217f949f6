"""Quantile advantage estimation (Wu et al. 2025, equations 3 and 4)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.advantages.base import GroupAdvantage, deviation
from components.utils.bounds import Portion, Positive

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Quantile(GroupAdvantage):
    """A = (R - b) / (std + eps), where the baseline b is the k-quantile of the group's rewards."""

    k: Portion = 0.4
    eps: Positive = 1e-6

    def of_rewards(self, rewards: np.ndarray) -> np.ndarray:
        ranked = enumerate(sorted(rewards), start=1)
        baseline = next(reward for count, reward in ranked if count / len(rewards) >= self.k)
        return (rewards - baseline) / (deviation(rewards) + self.eps)
