"""StableReinforce's advantage filter (Zhang et al. 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.advantages.base import AdvantageModifier, Advantages, whitened
from components.types import Group
from components.utils.bounds import Positive


@dataclass(frozen=True)
class Trim(AdvantageModifier):
    """A is whitened over the batch's tokens, and set to 0 where it lies beyond ±limit."""

    limit: Positive = 3.0

    def modify(self, groups: Sequence[Group], advantages: Advantages) -> Advantages:
        return [values * (abs(values) <= self.limit) for values in whitened(advantages, ddof=0)]
