"""How often each task has been tried without help, and solved."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from components.types import Group, Task

if TYPE_CHECKING:
    import numpy as np


class TaskCounts:
    """Arrays by a task's place, so that a million of them cost little to read and to save."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        import numpy as np

        self.place = {task.id: place for place, task in enumerate(tasks)}
        self.attempts, self.correct = np.zeros((2, len(tasks)), dtype=np.int32)

    def add(self, groups: Sequence[Group]) -> None:
        for group in groups:
            self.attempts[self.place[group.task.id]] += len(group.attempts)
            self.correct[self.place[group.task.id]] += sum(group.attempts)

    def rates(self, places: Any = slice(None)) -> np.ndarray:
        """0 for a task that has not been tried."""
        return self.correct[places] / self.attempts[places].clip(min=1)

    def state_dict(self) -> dict[str, Any]:
        import torch

        return {"attempts": torch.from_numpy(self.attempts), "correct": torch.from_numpy(self.correct)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.attempts, self.correct = state["attempts"].numpy(), state["correct"].numpy()
