"""The default curriculum."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from components.curricula.base import Curriculum
from components.curricula.epochs import Epochs
from components.types import Task


class Uniform(Curriculum):
    """Draws the tasks in shuffled epochs, so that each comes once before any comes again."""

    def start(self, tasks: Sequence[Task], seed: int) -> None:
        import numpy as np

        super().start(tasks, seed)
        self.epochs = Epochs(np.arange(len(tasks)), seed)

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        self.epochs.add(range(len(self.tasks), len(self.tasks) + len(tasks)))
        super().add_tasks(tasks)

    def draw(self, count: int) -> list[Task]:
        return [self.tasks[index] for index in self.epochs.take(count)]

    def state_dict(self) -> dict[str, Any]:
        return {"drawn": self.epochs.drawn, "position": self.epochs.position}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.epochs.restore(state["drawn"], state.get("position"))
