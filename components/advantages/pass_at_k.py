"""Pass@k training (Chen et al. 2025), in its analytical form."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.advantages.base import GroupAdvantage
from components.utils.bounds import Positive, PositiveInt

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class PassAtK(GroupAdvantage):
    """With m the group's pass@k and s = √(m (1 - m)): A = (1 - m) / s for a success, else (1 - m - f) / s.

    f is the chance that k - 1 others of the group all fail. Every A is 0 where m is 0 or 1.
    """

    k: PositiveInt = 4
    eps: Positive = 1e-6

    reads_rewards = False

    @property
    def min_samples(self) -> int:  # type: ignore[override]
        return self.k + 1

    def of_rewards(self, rewards: np.ndarray) -> np.ndarray:
        size, wrong = len(rewards), int((rewards == 0).sum())
        if wrong == size or wrong < self.k:
            return 0 * rewards
        all_fail = math.comb(wrong, self.k) / math.comb(size, self.k)
        others_fail = math.comb(wrong - 1, self.k - 1) / math.comb(size - 1, self.k - 1)
        return (all_fail - (1 - rewards) * others_fail) / (math.sqrt(all_fail * (1 - all_fail)) + self.eps)
