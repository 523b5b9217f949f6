"""REINFORCE++ (Hu et al. 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.advantages.base import Advantage, Advantages, to_go, token_rewards, whitened
from components.advantages.dr_grpo import DrGrpo
from components.types import Group
from components.utils.bounds import Share


@dataclass(frozen=True)
class ReinforcePp(Advantage):
    """A = the discounted reward from this token on, whitened over the batch's tokens."""

    gamma: Share = 1.0

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        return whitened([to_go(token_rewards(episode), self.gamma) for group in groups for episode in group.scored])


@dataclass(frozen=True)
class ReinforcePpBaseline(Advantage):
    """A = R - group mean, whitened over the batch's tokens. So a group of equal rewards does not get exactly 0."""

    min_samples = 2

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        return whitened(DrGrpo().estimate(groups))


@dataclass(frozen=True)
class ReinforcePpByRole(ReinforcePp):
    """A = the discounted reward from this token on, whitened over the tokens of the episodes with the same `role`."""

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        episodes = [episode for group in groups for episode in group.scored]
        by_role = {
            role: iter(whitened([to_go(token_rewards(each), self.gamma) for each in episodes if each.role == role]))
            for role in {episode.role for episode in episodes}
        }
        return [next(by_role[episode.role]) for episode in episodes]
