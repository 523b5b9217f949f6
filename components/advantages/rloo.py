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


class SignedRloo(Rloo):
    """Leave-one-out on R = +1 for a success and -1 for a failure."""

    reads_rewards = False

    def of_rewards(self, rewards: np.ndarray) -> np.ndarray:
        return super().of_rewards(2 * rewards - 1)
