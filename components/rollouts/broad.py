"""BroRL's very large groups (Hu et al. 2025)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from components.rollouts.base import StepPlan
from components.rollouts.group import GroupRollout
from components.utils.bounds import Portion, PositiveInt


@dataclass(frozen=True)
class BroadRollout(GroupRollout):
    """From the step from_step on, samples_factor times the samples on prompts_factor times the prompts.

    The learning rate grows with the root of the growth in responses.
    """

    samples_factor: PositiveInt = 32
    prompts_factor: Portion = 0.25
    from_step: PositiveInt = 1

    def adjust(self, plan: StepPlan) -> StepPlan:
        if plan.step < self.from_step:
            return plan
        prompts = math.ceil(self.prompts_factor * plan.prompts)
        lr_factor = plan.lr_factor * math.sqrt(self.samples_factor * prompts / plan.prompts)
        return replace(plan, prompts=prompts, samples=self.samples_factor * plan.samples, lr_factor=lr_factor)
