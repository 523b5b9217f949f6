"""The default rollout strategy."""

from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan


class GroupRollout(RolloutStrategy):
    """Samples independent responses to each task, all from the current policy."""

    def roll_out(self, plan: StepPlan) -> Rollouts:
        return Rollouts(plan.sampler.sample(plan.requests(plan.prompts)))
