"""Counts of how often each task has been attempted without a hint, and how often it was solved."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from components.types import Group, Task

if TYPE_CHECKING:
    import numpy as np


class TaskCounts:
    """Keeps the counts in arrays, by the task's index, so that a million tasks are cheap to read and to save."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        import numpy as np

        self.index: dict[str, int] = {}
        """Each task's index, by its id."""
        self.attempts, self.correct = np.zeros((2, 0), dtype=np.int32)
        self.add_tasks(tasks)

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        """Append tasks that have no attempts yet."""
        import numpy as np

        self.index |= {task.id: index for index, task in enumerate(tasks, len(self.attempts))}
        self.attempts, self.correct = np.pad(self.attempts, (0, len(tasks))), np.pad(self.correct, (0, len(tasks)))

    def record(self, groups: Sequence[Group]) -> None:
        """Count the attempts in these groups."""
        for group in groups:
            index, attempts = self.index[group.task.id], group.attempts
            self.attempts[index] += len(attempts)
            self.correct[index] += sum(attempts)

    def rates(self, indices: Any = slice(None)) -> np.ndarray:
        """The pass rates of these tasks, or of all. A task that has not been attempted has 0."""
        return self.correct[indices] / self.attempts[indices].clip(min=1)

    def state_dict(self) -> dict[str, Any]:
        import torch

        return {"attempts": torch.from_numpy(self.attempts), "correct": torch.from_numpy(self.correct)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.attempts, self.correct = state["attempts"].numpy(), state["correct"].numpy()
