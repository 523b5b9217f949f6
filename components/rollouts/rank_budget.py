"""E3-RL4LLMs' allocation of a step's samples by difficulty (Liao et al. 2025)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any

from annotated_types import Ge, Lt

from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan
from components.types import Task
from components.utils.bounds import NonNegative
from components.utils.task_counts import TaskCounts


class RankBudget(RolloutStrategy):
    """Gives harder tasks more of a step's samples.

    In a batch of B tasks, one with the difficulty percentile k, which is 1 for the lowest pass rate, gets ⌊least + B (G
    - least) k / Σ k⌋ samples, up to most. The remainder goes to the hardest tasks first. The bounds least and most
    start at G, and each moves away by widen × G per epoch, up to spread × G.
    """

    def __init__(self, widen: NonNegative = 0.25, spread: Annotated[float, Ge(0), Lt(1)] = 0.5) -> None:
        self.widen, self.spread = widen, spread
        self._drawn = 0

    def start(self, tasks: Sequence[Task]) -> None:
        self._counts = TaskCounts(tasks)

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        self._counts.add_tasks(tasks)

    def roll_out(self, plan: StepPlan) -> Rollouts:
        tasks, epoch = plan.draw(plan.prompts), self._drawn // len(self._counts.attempts)
        margin = min(round(min(epoch * self.widen, self.spread) * plan.samples), max(plan.samples - 2, 0))
        sizes = budgets(self._ranks(tasks), plan.samples, margin) if margin and tasks else [plan.samples] * len(tasks)
        groups = plan.sampler.sample([plan.request(task, size) for task, size in zip(tasks, sizes, strict=True)])
        self._drawn += len(tasks)
        self._counts.record(groups)
        return Rollouts(groups)

    def _ranks(self, tasks: Sequence[Task]) -> list[float]:
        """For each task, the fraction of all tasks that are easier. Those with the same pass rate count half."""
        rates = self._counts.rates()
        own = rates[[self._counts.index[task.id] for task in tasks]]
        rates.sort()
        harder = (rates.searchsorted(own, "left") + rates.searchsorted(own, "right")) / 2
        return list((1 - harder / len(rates)).tolist())

    def state_dict(self) -> dict[str, Any]:
        return self._counts.state_dict() | {"drawn": self._drawn}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._counts.load_state_dict(state)
        self._drawn = state["drawn"]


def budgets(ranks: Sequence[float], samples: int, margin: int) -> list[int]:
    """Divide `samples` for each task among the tasks by their ranks, so that each is within `margin` of `samples`."""
    least, most = samples - margin, samples + margin
    total = sum(ranks)
    sizes = [min(most, math.floor(round(least + len(ranks) * margin * rank / total, 9))) for rank in ranks]
    left = len(ranks) * samples - sum(sizes)
    for index in sorted(range(len(ranks)), key=lambda index: -ranks[index]):
        extra = min(most - sizes[index], left)
        sizes[index] += extra
        left -= extra
    return sizes
