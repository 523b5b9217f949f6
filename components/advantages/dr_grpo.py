"""Dr. GRPO's advantage (Liu et al. 2025)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.advantages.base import GroupAdvantage, centred

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class DrGrpo(GroupAdvantage):
    """A = R - mean."""

    def of_rewards(self, rewards: np.ndarray) -> np.ndarray:
        return centred(rewards)
