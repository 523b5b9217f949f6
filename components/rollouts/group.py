"""The plain rollout."""

from components.rollouts.base import RolloutStrategy, Sampler, StepPlan
from components.types import Group


class GroupRollout(RolloutStrategy):
    """Independent responses to each task, all from the current policy."""

    def roll_out(self, sampler: Sampler, plan: StepPlan) -> list[Group]:
        return sampler.sample(plan.orders(plan.prompts))
