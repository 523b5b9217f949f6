"""Hinted samples that teach the unhinted policy (after Guide, Nath et al. 2025)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from components.data.cells import column
from components.guidance.base import Guidance, hinted
from components.guidance.solutions import beginning, never_solved, require_solutions
from components.rollouts.base import Hint, Rollouts, RolloutStrategy, StepPlan
from components.types import Source, Task
from components.utils.bounds import Portion


@dataclass(frozen=True)
class Guide(Guidance):
    """Doubles a group without a success by samples with a hint: the row's `hint`, or that `share` of its solution.

    They are trained without the hint, with the importance ratio p(token | prompt) / p_sampler(token | prompt and hint).
    """

    share: Portion = 0.5
    lead: str = "\nA hint: "

    def start(self, tasks: Sequence[Task]) -> None:
        if not any(column(task, "hint") for task in tasks):
            require_solutions(tasks)

    def roll_out(self, rollout: RolloutStrategy, plan: StepPlan) -> Rollouts:
        rollouts = rollout.roll_out(plan)
        unsolved = [group for group in rollouts.groups if never_solved(group) and self._text(group.task)]
        requests = [
            hinted(plan, each.task, Hint(self.lead + self._text(each.task), source=Source.BORROWED))
            for each in unsolved
        ]
        for group, more in zip(unsolved, plan.sampler.sample(requests), strict=True):
            group.episodes += more.episodes
        return rollouts

    def _text(self, task: Task) -> str:
        return str(column(task, "hint") or beginning(task, self.share))
