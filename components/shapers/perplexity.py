"""CDE's curiosity bonus for the actor (Dai et al. 2025, equation 2)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from components.rollouts.base import StepPlan
from components.shapers.base import Shaper, rewarded
from components.types import Group
from components.utils.bounds import NonNegative, Positive, PositiveInt


@dataclass(frozen=True)
class PerplexityBonus(Shaper):
    """Rewards responses that the policy found unlikely: R += w min(|R| / kappa, alpha × the mean of -log p).

    Before that, a wrong response gets R += wrong, which turns 0 into -1. Over the run, w falls from `weight` in
    `stairs` equal steps.
    """

    weight: NonNegative = 1.0
    kappa: Positive = 3.0
    alpha: NonNegative = 1.0
    stairs: PositiveInt = 4
    wrong: float = -1.0

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        weight = self.weight * (1 - math.floor(plan.progress * self.stairs) / self.stairs)
        rewards = []
        for episode, reward in rewarded(groups):
            signed = reward if episode.score.solved else reward + self.wrong
            mean_nll = -float(episode.of_sampled(episode.logprobs).sum(dtype=float)) / max(episode.length, 1)
            rewards.append(signed + weight * min(abs(signed) / self.kappa, self.alpha * mean_nll))
        return rewards
