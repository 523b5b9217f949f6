"""ReMax (Li et al. 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.advantages.base import Advantage, Advantages, to_go, token_rewards
from components.types import Group
from components.types.needs import Need


@dataclass(frozen=True)
class ReMax(Advantage):
    """A = the reward from this token on - the reward of the greedy response. 0 if that could not be scored."""

    needs = (Need.GREEDY,)

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        advantages = []
        for group in groups:
            baseline = group.greedy.score.reward if group.greedy else None
            for episode in group.scored:
                returns = to_go(token_rewards(episode), 1.0)
                advantages.append(0 * returns if baseline is None else returns - baseline)
        return advantages
