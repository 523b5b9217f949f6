"""A length penalty only where the policy is good already (after GRPO-λ, Dai et al. 2025)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

from components.rollouts.base import StepPlan
from components.shapers.base import Shaper, rewarded
from components.types import Group
from components.utils.bounds import NonNegative, Portion
from components.utils.curves import logistic


@dataclass(frozen=True)
class GrpoLambda(Shaper):
    """In the share of groups with the highest pass rates, a correct response has R -= strength × sigmoid(z).

    Here z is its length, standardised over the group's correct responses.
    """

    share: Portion = 0.2
    strength: NonNegative = 0.2

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        ranked = sorted(range(len(groups)), key=lambda index: -(groups[index].pass_rate or 0))
        top = set(ranked[: math.ceil(round(self.share * len(groups), 9))])
        rewards = []
        for index, group in enumerate(groups):
            lengths = [episode.response_length for episode in group.scored if episode.score.solved] or [0]
            mean, spread = fmean(lengths), pstdev(lengths) or 1
            for episode, reward in rewarded([group]):
                penalty = self.strength * logistic((episode.response_length - mean) / spread)
                rewards.append(reward - penalty * (index in top and episode.score.solved))
        return rewards
