"""A curriculum that starts with the easiest tasks, and widens to all of them."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from annotated_types import Ge, Le

from components.advantages.base import Advantages
from components.curricula.uniform import Uniform
from components.errors import did_you_mean
from components.rewards.scoring.failures import refuse_tasks
from components.rollouts.base import StepPlan
from components.types import Group, Task
from components.utils.bounds import Portion
from components.utils.task_counts import TaskCounts

_PRIOR = 4
"""A category's pass rate counts as much as this many of a task's own attempts."""


class EasyToHard(Uniform):
    """Draws from the easiest fraction of the tasks, which grows linearly from `first` to 1 at the progress `until`.

    The difficulty is the number in `column`. Without a column, it follows the task's pass rate so far, with its
    category's pass rate as the prior.
    """

    def __init__(
        self,
        column: str | None = None,
        higher_is_easier: bool = False,
        first: Annotated[float, Ge(0.01), Le(1)] = 0.2,
        until: Portion = 0.8,
    ) -> None:
        self.column, self.higher_is_easier, self.first, self.until = column, higher_is_easier, first, until
        self._share = first

    def start(self, tasks: Sequence[Task], seed: int) -> None:
        import numpy as np

        super().start(tasks, seed)
        self._counts = TaskCounts(tasks)
        self._stated = np.array(self._read(self.column, tasks)) if self.column else None
        self._categories: dict[str | None, tuple[int, int]] = {}

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        import numpy as np

        if self.column and self._stated is not None:
            self._stated = np.concatenate([self._stated, self._read(self.column, tasks)])
        self._counts.add_tasks(tasks)
        super().add_tasks(tasks)

    def adjust(self, plan: StepPlan) -> StepPlan:
        self._share = min(1.0, self.first + (1 - self.first) * plan.progress / self.until)
        return plan

    def draw(self, count: int) -> list[Task]:
        """Take the easiest of a random pool of tasks, which avoids sorting all of them."""
        pool = self.epochs.take(math.ceil(round(count / self._share, 9)))
        easiest = sorted(range(len(pool)), key=lambda at: self._difficulty(pool[at]))[:count]
        return [self.tasks[pool[at]] for at in sorted(easiest)]

    def step_metrics(self) -> Mapping[str, float]:
        return {"curriculum/share": self._share}

    def observe(self, groups: Sequence[Group], advantages: Advantages) -> None:
        self._counts.record(groups)
        for group in groups:
            attempts, correct = self._categories.get(group.task.category, (0, 0))
            self._categories[group.task.category] = attempts + len(group.attempts), correct + sum(group.attempts)

    def _difficulty(self, index: int) -> float:
        if self._stated is not None:
            return float(-self._stated[index] if self.higher_is_easier else self._stated[index])
        attempts, correct = self._categories.get(self.tasks[index].category, (0, 0))
        usual = (correct + 1) / (attempts + 1)  # A category counts as easy until it has been tried.
        return float(1 - (self._counts.correct[index] + _PRIOR * usual) / (self._counts.attempts[index] + _PRIOR))

    @staticmethod
    def _read(name: str, tasks: Sequence[Task]) -> list[float]:
        values = [task.columns.get(name, task.category if name == "category" else None) for task in tasks]
        numbers = [value if isinstance(value, int | float) else _number_in(value) for value in values]
        refuse_tasks(
            [
                (task, repr(value))
                for task, value, n in zip(tasks, values, numbers, strict=True)
                if not math.isfinite(n)
            ],
            f"curriculum.column={name} holds no number",
            f"{did_you_mean(name, [*tasks[0].columns, 'category'])} Without a column, pass rates are measured.",
        )
        return numbers

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | self._counts.state_dict() | {"categories": self._categories}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._counts.load_state_dict(state)
        self._categories = state["categories"]


def _number_in(value: object) -> float:
    """The one number in a text, such as 3 in `Level 3`, or NaN."""
    found = re.findall(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?", value) if isinstance(value, str) else []
    return float(found[0]) if len(found) == 1 else math.nan
