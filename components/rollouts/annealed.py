"""Exploratory annealed decoding (Yang et al. 2025)."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from typing import Annotated

from annotated_types import Ge

from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan
from components.utils.bounds import Count, NonNegative, Positive

_LONGEST_DECAY = 40_000


@dataclass(frozen=True)
class AnnealedDecoding(RolloutStrategy):
    """Lowers the sampling temperature along each response.

    Token t has the temperature 1 for t < plain, and then max(low, 1 + high - exp(t / (stretch d))), where d = min(decay
    + growth × step, 40000). That is rounded to a multiple of `resolution`, and multiplies sampling.temperature.
    """

    high: Positive = 1.2
    low: Annotated[float, Ge(0.01)] = 0.1
    plain: Count = 10
    decay: Positive = 25.0
    growth: NonNegative = 5.0
    stretch: Positive = 20.0
    resolution: Positive = 0.05

    resumes = True

    def roll_out(self, plan: StepPlan) -> Rollouts:
        groups = plan.sampler.open(plan.requests(plan.prompts))
        episodes = [episode for group in groups for episode in group.episodes]
        temperatures = (self.temperature(token, plan.step) for token in range(plan.decoding.max_tokens))
        for temperature, run in itertools.groupby(temperatures):  # One request for each, so any engine can do it.
            decoding = replace(plan.decoding, temperature=temperature * plan.decoding.temperature)
            plan.sampler.generate(episodes, decoding, budget=len(list(run)))
        plan.sampler.score(groups)
        return Rollouts(groups)

    def temperature(self, token: int, step: int) -> float:
        if token < self.plain:
            return 1.0
        span = self.stretch * min(self.decay + self.growth * step, _LONGEST_DECAY)
        exact = 1 + self.high - math.exp(min(token / span, 50))
        return max(self.low, round(round(exact / self.resolution) * self.resolution, 9))
