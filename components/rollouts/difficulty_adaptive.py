"""DARS: more samples where few succeed (Yang et al. 2025)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge

from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan


@dataclass(frozen=True)
class DifficultyAdaptive(RolloutStrategy):
    """Samples more responses for hard tasks.

    A group of G with a pass rate p < 0.5 gains ⌈k G Z(0.5) / Z(p) - G⌉ samples, up to max_factor × G in all. Z = p (1 -
    p), or its square root if `scaled`. k is 1, or 2 (1 - p) if `hardness_weighted`. A p of 0 counts as 0.5 / G.
    """

    max_factor: Annotated[float, Ge(1)] = 4.0
    hardness_weighted: bool = False
    scaled: bool = True

    def roll_out(self, plan: StepPlan) -> Rollouts:
        groups = plan.sampler.sample(plan.requests(plan.prompts))
        hard = [(group, self.extra(group.pass_rate or 0, plan.samples)) for group in groups if group.scored]
        hard = [(group, count) for group, count in hard if count > 0]
        more = plan.sampler.sample([plan.request(group.task, count) for group, count in hard])
        for (group, _), added in zip(hard, more, strict=True):
            group.episodes += added.episodes
        return Rollouts(groups)

    def extra(self, pass_rate: float, samples: int) -> int:
        if pass_rate >= 0.5:
            return 0
        rate = pass_rate or 0.5 / samples
        shortfall = (0.25 / (rate * (1 - rate))) ** (0.5 if self.scaled else 1)
        wanted = (2 * (1 - rate) if self.hardness_weighted else 1) * samples * shortfall
        return min(math.ceil(round(wanted, 9)), math.floor(self.max_factor * samples)) - samples
