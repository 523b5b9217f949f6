"""R³L's positive amplification (Shi et al. 2026)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.advantages.base import GroupAdvantage, centred
from components.utils.bounds import Positive

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Amplified(GroupAdvantage):
    """Amplifies positive advantages. With a = R - the group's mean, A = 1 if R ≥ 1, factor × a if a ≥ 0, and else a.

    So a group whose rewards are all 1 is still trained on.
    """

    factor: Positive = 3.0

    def of_rewards(self, rewards: np.ndarray) -> np.ndarray:
        advantages = centred(rewards)
        advantages[advantages > 0] *= self.factor
        advantages[rewards >= 1] = 1
        return advantages
