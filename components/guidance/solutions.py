"""Makes hints and demonstrations from the tasks' worked solutions."""

from __future__ import annotations

import math
from collections.abc import Sequence

from components.errors import DataError
from components.rollouts.base import StepPlan
from components.types import Episode, Group, Task
from components.utils.notices import notice


def require_solutions(tasks: Sequence[Task]) -> None:
    """Raise `DataError` if no task has a solution. If only some lack one, warn that they get no guidance."""
    lacking = sum(not task.solution for task in tasks)
    if lacking == len(tasks):
        raise DataError(
            "This guidance needs worked solutions, and the data has none. Name their column with data.solution_column."
        )
    if lacking:
        notice(f"{lacking:,} of {len(tasks):,} training tasks have no worked solution, and get no guidance.")


def beginning(task: Task, share: float) -> str:
    """The first fraction `share` of the solution's characters. The last character is always left out."""
    solution = task.solution or ""
    return solution[: min(math.floor(round(share * len(solution), 9)), len(solution) - 1)]


def never_solved(group: Group) -> bool:
    """Whether the group has scored episodes, and none of them is solved."""
    return group.pass_rate == 0


def demonstrations(
    plan: StepPlan, offers: Sequence[tuple[Task, Sequence[str]]], *, scored: bool = True
) -> list[list[Episode]]:
    """Turn each task's solutions into episodes. Those that are too long or, if `scored`, wrong are left out."""
    groups = []
    for task, texts in offers:
        made = [plan.sampler.demonstration(task, *pair) for pair in zip(texts, plan.seeds(len(texts)), strict=True)]
        if None in made:
            notice("Solutions that are longer than sampling.max_tokens are not shown. Raise it to use them.")
        groups.append(Group(task, [episode for episode in made if episode]))
    if scored:
        plan.sampler.score(groups)
    kept = [[episode for episode in group.scored if episode.score.correct is not False] for group in groups]
    if any(len(own) < len(group.episodes) for own, group in zip(kept, groups, strict=True)):
        notice("Solutions that the verifier calls wrong, or that cannot be scored, are not shown.")
    return kept
