"""StableReinforce's advantage filter (Zhang et al. 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.advantages.base import AdvantageModifier, Advantages, on_tokens, whitened
from components.types import Group
from components.utils.bounds import Positive


@dataclass(frozen=True)
class Trim(AdvantageModifier):
    """A is whitened over the batch's tokens, and set to 0 where it lies beyond ±limit."""

    limit: Positive = 3.0

    def modify(self, groups: Sequence[Group], advantages: Advantages) -> Advantages:
        return [values * (abs(values) <= self.limit) for values in whitened(advantages, ddof=0)]

    def hindrance(self, groups: Sequence[Group]) -> str | None:
        rewards = on_tokens(groups, [reward for group in groups for reward in group.rewards])
        above_mean = [values[0] for values in whitened(rewards, ddof=0) if len(values) and values[0] > 0]
        if above_mean and min(above_mean) <= self.limit:
            return None
        if not above_mean and any(success for group in groups for success in group.successes):
            return None
        return (
            f"successes were so rare that none had an advantage within {self.limit:g} standard deviations, beyond "
            "which this method drops a sample. Train with algo=grpo first and give that run as model.path, use easier "
            "data, or raise algo.modifiers.trim.limit."
        )
