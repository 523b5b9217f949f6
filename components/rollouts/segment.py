"""Segment rollouts (UloRL, Du et al. 2025)."""

import math

from components.rollouts.base import Sampler, StepPlan
from components.rollouts.carrying import Carried, CarryingRollout, wait_for
from components.utils.bounds import PositiveInt


class SegmentRollout(CarryingRollout):
    """Each step adds one segment to every unfinished response, and trains on all groups that have finished.

    If none has, it adds another segment. As in the paper, old segments are trained as if they were on-policy.
    """

    def __init__(self, segments: PositiveInt = 8) -> None:
        super().__init__()
        self.segments = segments

    def pool_size(self, plan: StepPlan) -> int:
        return plan.prompts

    def generate(self, sampler: Sampler, plan: StepPlan) -> list[Carried]:
        episodes, budget = self.episodes, math.ceil(plan.decoding.max_tokens / self.segments)
        while not (finished := [carried for carried in self.pool if carried.finished]):
            sampler.start(episodes, plan.decoding, budget=budget)
            wait_for(episodes, sampler)
        return finished
