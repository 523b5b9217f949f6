"""The reward-to-go, which REINFORCE uses as its advantage (Williams 1992)."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.advantages.base import Advantage, Advantages, to_go, token_rewards
from components.types import Group
from components.utils.bounds import Share


@dataclass(frozen=True)
class RewardToGo(Advantage):
    """A = the discounted reward from this token on, with no baseline."""

    gamma: Share = 1.0

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        return [to_go(token_rewards(episode), self.gamma) for group in groups for episode in group.scored]
