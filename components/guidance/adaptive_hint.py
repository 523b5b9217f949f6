"""GHPO's hints of growing length (Liu et al. 2025)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from components.guidance.base import Guidance, hinted
from components.guidance.solutions import beginning, never_solved, require_solutions
from components.rollouts.base import Hint, Rollouts, RolloutStrategy, StepPlan
from components.types import Task
from components.utils.bounds import Count, Portion


@dataclass(frozen=True)
class AdaptiveHint(Guidance):
    """Samples a group without a success again, with the first fraction in `shares` of the solution in its prompt.

    While there is no success, it tries the next fraction. The last group is trained on, with its hint.
    """

    shares: tuple[Portion, ...] = (0.25, 0.5, 0.75)
    lead: str = "\nThe solution begins: "
    warmup: Count = 0

    def start(self, tasks: Sequence[Task]) -> None:
        require_solutions(tasks)

    def roll_out(self, rollout: RolloutStrategy, plan: StepPlan) -> Rollouts:
        rollouts = rollout.roll_out(plan)
        if plan.step <= self.warmup:
            return rollouts
        groups, replaced = list(rollouts.groups), list(rollouts.replaced)
        for share in self.shares:
            unsolved = [at for at, group in enumerate(groups) if never_solved(group) and beginning(group.task, share)]
            requests = [
                hinted(plan, groups[at].task, Hint(self.lead + beginning(groups[at].task, share))) for at in unsolved
            ]
            for at, again in zip(unsolved, plan.sampler.sample(requests), strict=True):
                replaced.append(groups[at])
                groups[at] = again
        return replace(rollouts, groups=groups, replaced=replaced)
