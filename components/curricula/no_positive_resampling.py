"""ScaleRL's retirement of solved tasks (Khatri et al. 2025)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from components.advantages.base import Advantages
from components.curricula.uniform import Uniform
from components.types import Group, Task
from components.utils.bounds import Portion
from components.utils.notices import notice


class NoPositiveResampling(Uniform):
    """Draws in shuffled epochs, and retires a task once its pass rate in a step reaches `pass_rate`.

    When every task is retired, they all return.
    """

    def __init__(self, pass_rate: Portion = 0.9) -> None:
        self.pass_rate = pass_rate

    def start(self, tasks: Sequence[Task], seed: int) -> None:
        import numpy as np

        super().start(tasks, seed)
        self._index = {task.id: index for index, task in enumerate(tasks)}
        self._allowed = np.ones(len(tasks), dtype=bool)

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        import numpy as np

        self._index |= {task.id: index for index, task in enumerate(tasks, len(self.tasks))}
        self._allowed = np.concatenate([self._allowed, np.ones(len(tasks), dtype=bool)])
        super().add_tasks(tasks)

    def draw(self, count: int) -> list[Task]:
        if not self._allowed.any():
            notice("Every task has been solved and retired, so they all return. Harder data would teach more.")
            self._allowed[:] = True
        return [self.tasks[index] for index in self.epochs.take(count, self._allowed)]

    def observe(self, groups: Sequence[Group], advantages: Advantages) -> None:
        attempts: dict[str, list[bool]] = defaultdict(list)  # Guidance may have split a task's group.
        for group in groups:
            attempts[group.task.id] += group.attempts
        for task_id, own in attempts.items():
            self._allowed[self._index[task_id]] &= fmean(own or [0]) < self.pass_rate

    def state_dict(self) -> dict[str, Any]:
        import torch

        return super().state_dict() | {"open": torch.from_numpy(self._allowed)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._allowed = state["open"].numpy()
