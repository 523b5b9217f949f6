"""REINFORCE leave-one-out (Ahmadian et al. 2024)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.advantages.base import GroupAdvantage, centred

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Rloo(GroupAdvantage):
    """A = R - mean of the other G - 1 rewards = G / (G - 1) * (R - mean). A group of one gets 0."""

    def of_rewards(self, rewards: np.ndarray) -> np.ndarray:
        size = len(rewards)
        return centred(rewards) * size / max(size - 1, 1)
