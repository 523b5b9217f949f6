"""BroRL's very large groups (Hu et al. 2025)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from components.rollouts.base import StepPlan
from components.rollouts.group import GroupRollout
from components.utils.bounds import Portion, PositiveInt


@dataclass(frozen=True)
class BroadRollout(GroupRollout):
    """From the step `from_step` on, multiplies batch.samples by `samples_factor` and batch.prompts by `prompts_factor`.

    The learning rate is multiplied by the square root of the resulting growth in the batch size.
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
