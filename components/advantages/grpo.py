"""GRPO's advantage (Shao et al. 2024, section 4.1.2)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.advantages.base import GroupAdvantage, centred, deviation
from components.utils.bounds import Positive

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Grpo(GroupAdvantage):
    """A = (R - mean) / (std + eps), with the sample standard deviation. A group of one gets 0."""

    eps: Positive = 1e-6

    def of_rewards(self, rewards: np.ndarray) -> np.ndarray:
        return centred(rewards) / (deviation(rewards) + self.eps)
