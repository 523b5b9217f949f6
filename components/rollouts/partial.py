"""Active partial rollouts (APRIL, Zhou et al. 2025)."""

import math
from typing import Annotated

from annotated_types import Ge

from components.losses.base import TokenWeight
from components.losses.corrections import Truncated
from components.rollouts.base import Sampler, StepPlan
from components.rollouts.carrying import Carried, CarryingRollout


class PartialRollout(CarryingRollout):
    """Starts `oversample` batches, and trains as soon as one batch has finished. The rest continue in the next step."""

    def __init__(self, oversample: Annotated[float, Ge(1)] = 2.0) -> None:
        super().__init__()
        self.oversample = oversample

    def correction(self) -> TokenWeight:
        return Truncated()

    def pool_size(self, plan: StepPlan) -> int:
        return math.ceil(self.oversample * plan.prompts)

    def generate(self, sampler: Sampler, plan: StepPlan) -> list[Carried]:
        sampler.start(self.episodes, plan.decoding)
        finished = self.advance_until(sampler, lambda finished: len(finished) >= plan.prompts)
        return finished[: plan.prompts]
