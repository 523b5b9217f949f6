"""POPE's prefixes of a known solution (Qu et al. 2026)."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from components.guidance.base import Guidance, hinted
from components.guidance.solutions import beginning, never_solved, require_solutions
from components.rollouts.base import GroupRequest, Hint, Rollouts, RolloutStrategy, StepPlan
from components.types import Group, Task
from components.utils.bounds import Portion
from components.utils.seeds import derive_seed


class OraclePrefix(Guidance):
    """Adds a second group for a task that the policy did not solve, with a prefix of its solution in the prompt.

    The prefix is the shortest fraction in `shares` that gives a success when the task is first drawn, or else a random
    one below a quarter. It has no loss.
    """

    def __init__(
        self, shares: tuple[Portion, ...] = (0.2, 0.4, 0.6, 0.8), lead: str = "\nContinue from this partial solution: "
    ) -> None:
        self.shares, self.lead = sorted(shares), lead
        self._found: dict[str, float | None] = {}
        """By task id, the fraction of the solution to show, or None if the task was solved when first drawn."""

    def start(self, tasks: Sequence[Task]) -> None:
        require_solutions(tasks)

    def roll_out(self, rollout: RolloutStrategy, plan: StepPlan) -> Rollouts:
        rollouts = rollout.roll_out(plan)
        groups = rollouts.groups
        new = {group.task.id: group for group in groups if group.task.id not in self._found and group.scored}
        self._found |= dict.fromkeys(new)
        unsolved = [group.task for group in new.values() if never_solved(group) and group.task.solution]
        prefixed, failed = self._search(unsolved, plan)
        waiting = [group.task for group in groups if self._found.get(group.task.id) and group.task.id not in prefixed]
        more = plan.sampler.sample([self._request(task, self._found[task.id] or 0, plan) for task in waiting])
        prefixed |= {group.task.id: group for group in more}
        duplicates = [group for group in more if prefixed[group.task.id] is not group]
        # Each prefixed group follows its plain one, so that a batch that is cut short keeps them in pairs.
        paired = [each for group in groups for each in (group, prefixed.pop(group.task.id, None)) if each]
        return replace(rollouts, groups=paired, replaced=[*rollouts.replaced, *failed, *duplicates])

    def _search(self, tasks: list[Task], plan: StepPlan) -> tuple[dict[str, Group], list[Group]]:
        """Find each task's shortest prefix that gives a success.

        Returns the groups that succeeded, by task id, which can be trained on as they are, and the groups that failed.
        """
        solved: dict[str, Group] = {}
        failed: list[Group] = []
        for share in self.shares:
            for group in plan.sampler.sample([self._request(task, share, plan) for task in tasks]):
                if group.pass_rate:
                    solved[group.task.id], self._found[group.task.id] = group, share
                else:
                    failed.append(group)
            tasks = [task for task in tasks if task.id not in solved]
        self._found |= {task.id: random.Random(derive_seed(plan.seed, task.id)).uniform(0.01, 0.25) for task in tasks}
        return solved, failed

    def _request(self, task: Task, share: float, plan: StepPlan) -> GroupRequest:
        return hinted(plan, task, Hint(self.lead + beginning(task, share)))

    def state_dict(self) -> dict[str, Any]:
        return {"found": self._found}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._found = state["found"]
