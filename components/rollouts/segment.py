"""Segment rollouts (UloRL, Du et al. 2025)."""

import math

from components.rollouts.base import Sampler, StepPlan
from components.rollouts.carrying import Carried, CarryingRollout
from components.utils.bounds import PositiveInt


class SegmentRollout(CarryingRollout):
    """Each step adds one segment to every open response, and trains the groups that have ended, however many.

    Where none has, it adds another. As in the paper, old segments are trained as if they were on-policy.
    """

    def __init__(self, segments: PositiveInt = 8) -> None:
        super().__init__()
        self.segments = segments

    def pool_size(self, plan: StepPlan) -> int:
        return plan.prompts

    def generate(self, sampler: Sampler, plan: StepPlan) -> list[Carried]:
        while not self.finished:
            sampler.start(self.episodes, plan.decoding, budget=math.ceil(plan.decoding.max_tokens / self.segments))
            while any(map(sampler.is_running, self.episodes)):
                sampler.advance()
        return self.finished
