"""Centred in the group and scaled over the batch: Lite PPO (Liu et al. 2025) and ScaleRL (Khatri et al. 2025)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.advantages.base import Advantage, Advantages, centred, deviation, on_tokens
from components.types import Group
from components.utils.bounds import Positive

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class LitePpo(Advantage):
    """A = (R - group mean) / (std of the batch's rewards + eps)."""

    eps: Positive = 1e-6

    min_samples = 2

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        import numpy as np

        differences = np.array(
            [value for group in groups if group.scored for value in centred(np.array(group.rewards, float))]
        )
        rewards = np.array([reward for group in groups for reward in group.rewards], float)
        return on_tokens(groups, differences / (deviation(self._spread_of(rewards, differences)) + self.eps))

    def _spread_of(self, rewards: np.ndarray, differences: np.ndarray) -> np.ndarray:
        return rewards


class ScaleRl(LitePpo):
    """A = (R - group mean) / (std of those differences over the batch + eps)."""

    def _spread_of(self, rewards: np.ndarray, differences: np.ndarray) -> np.ndarray:
        return differences
