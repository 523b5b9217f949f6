"""RTO's reward for each token, from a DPO model (Zhong et al. 2024)."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.rollouts.base import StepPlan
from components.shapers.base import Shaper, add_token_rewards, rewarded
from components.types import Group
from components.types.needs import Need
from components.utils.bounds import NonNegative


@dataclass(frozen=True)
class DpoTokens(Shaper):
    """Each token earns clip(weight (teacher - reference), -clip, clip), where the teacher is a model trained by DPO."""

    weight: NonNegative = 0.05
    clip: NonNegative = 0.05

    needs = (Need.TEACHER, Need.REFERENCE)

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        plan.sampler.measure([episode for episode, _ in rewarded(groups)], self.needs)
        rewards = []
        for episode, reward in rewarded(groups):
            log_ratios = episode.measured[Need.TEACHER] - episode.measured[Need.REFERENCE]
            earned = (self.weight * log_ratios).clip(-self.clip, self.clip)
            add_token_rewards(episode, earned)
            rewards.append(reward + float(earned.sum(dtype=float)))
        return rewards
