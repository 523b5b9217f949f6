"""Training only where the greedy answer is wrong (SELF, Nguyen et al. 2025)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from components.curricula.uniform import Uniform
from components.rollouts.base import GroupRequest, StepPlan
from components.types import Task
from components.types.needs import Need
from components.utils.notices import notice


class GreedyFailure(Uniform):
    """Each drawn task is first answered greedily, and kept only if that is wrong. A dropped one is not replaced."""

    needs = (Need.SAMPLES,)

    def adjust(self, plan: StepPlan) -> StepPlan:
        self._plan = plan
        self._metrics: dict[str, float] = {}
        return plan

    def draw(self, count: int) -> list[Task]:
        plan = self._plan
        greedy = replace(plan.decoding, temperature=0.0)
        answered = plan.sampler.probe([GroupRequest(task, plan.seeds(1), greedy) for task in super().draw(count)])
        failed = [group.task for group in answered if group.pass_rate != 1]
        self._metrics["curriculum/greedy_accuracy"] = 1 - len(failed) / count
        if not failed:
            notice("The greedy answer to every drawn task was right, which leaves nothing to train on.")
        return failed

    def step_metrics(self) -> Mapping[str, float]:
        return self._metrics
