"""RuscaRL's scaffolding (Zhou et al. 2025)."""

from __future__ import annotations

import functools
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from components.data.cells import UnfitRow
from components.errors import DataError
from components.guidance.base import Guidance
from components.guidance.solutions import require_solutions
from components.rewards.judged import criteria_of
from components.rollouts.base import Hint, Rollouts, RolloutStrategy, StepPlan
from components.types import Source, Task
from components.utils.bounds import Positive, Share
from components.utils.curves import logistic
from components.utils.seeds import derive_seed


@dataclass(frozen=True)
class RubricScaffold(Guidance):
    """Shows criteria of the rubric in the prompt, fewer for later samples and later steps, and trains without them.

    Sample i of G sees round(n f) random criteria of the row's n, with f = (G - 1 - i) / (G - 1) × sigmoid(-steepness
    (progress - midpoint)). A row without a rubric uses the steps of its solution as criteria.
    """

    midpoint: Share = 0.2
    steepness: Positive = 125.0
    lead: str = "\nA good response meets these criteria:"

    def start(self, tasks: Sequence[Task]) -> None:
        if not _count_rubrics(tasks):
            require_solutions(tasks)

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        _count_rubrics(tasks)

    def roll_out(self, rollout: RolloutStrategy, plan: StepPlan) -> Rollouts:
        level = logistic(-self.steepness * (plan.progress - self.midpoint))
        return rollout.roll_out(replace(plan, hints=functools.partial(self.hints, level)))

    def hints(self, level: float, task: Task, seeds: Sequence[int]) -> list[Hint | None]:
        criteria = [("" if each.points > 0 else "Avoid this: ") + each.text for each in criteria_of(task)]
        if not criteria:  # The solution's last sentence is left out, since it gives the answer.
            criteria = re.split(r"(?<=[.!?]) +|\n+", (task.solution or "").strip())[:-1]
        hints = []
        for index, seed in enumerate(seeds):
            count = round(len(criteria) * level * (len(seeds) - 1 - index) / max(len(seeds) - 1, 1))
            chosen = sorted(random.Random(derive_seed(seed, "criteria")).sample(range(len(criteria)), count))
            text = self.lead + "".join(f"\n- {criteria[place]}" for place in chosen)
            hints.append(Hint(text, source=Source.ADOPTED) if chosen else None)
        return hints


def _count_rubrics(tasks: Sequence[Task]) -> int:
    """How many of the tasks have a rubric. Raises `DataError` if one cannot be read."""
    try:
        return sum(bool(criteria_of(task)) for task in tasks)
    except UnfitRow as fault:
        raise DataError(f"A row's rubric cannot be read: {fault}. reward=rubric names the row.") from None
