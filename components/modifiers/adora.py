"""ADORA (Ren et al. 2026), with the rule of the authors' code."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from components.advantages.base import GroupScaling
from components.types import CUT_OFF, Episode
from components.utils.bounds import NonNegative


@dataclass(frozen=True)
class Adora(GroupScaling):
    """Multiplies a group's A by `damping`, unless its longest success exceeds its untruncated failures' mean length."""

    damping: NonNegative = 0.1

    def factors(self, episodes: Sequence[Episode]) -> Sequence[float]:
        right = [each.length for each in episodes if each.score.succeeded]
        wrong = [each.length for each in episodes if not each.score.succeeded and each.stop_reason not in CUT_OFF]
        thinks_longer = max(right, default=0) > fmean(wrong or [0])
        return [1.0 if thinks_longer else self.damping] * len(episodes)
