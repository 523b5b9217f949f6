"""The training tasks, to which a method or a callback may add while the run goes on."""

from collections.abc import Callable, Sequence
from typing import Any

from components.data.base import Splits
from components.errors import DataError
from components.types import Task
from components.utils.messages import decode, encode
from components.utils.notices import notice


class TaskPool:
    def __init__(self, splits: Splits, usable: Callable[[Sequence[Task]], Sequence[Task]]) -> None:
        """`usable` leaves out tasks that do not fit the model, and raises `DataError` for any that is unfit."""
        self.original, self._splits, self._usable = splits.train, splits, usable
        self.added: list[Task] = []
        self.listeners: list[Callable[[Sequence[Task]], None]] = []
        self._additions: list[bytes] = []
        """Each in its saved form, so that a snapshot copies none of them."""
        self._queued: list[bytes] = []
        self._ids: set[str] | None = None

    def queue(self, tasks: Sequence[Task]) -> None:
        """Have the tasks join at the end of this step's rollouts, or of the next step's if those are over."""
        try:
            self._queued.append(encode([task.to_plain() for task in tasks]))
        except TypeError as error:
            raise DataError(
                f"An added task cannot be saved. {error} Its columns may hold numbers, text, lists and dicts."
            ) from None

    def admit_queued(self) -> None:
        """Tasks join as a resume will read them, so that both go on alike."""
        queued, self._queued = [task for saved in self._queued for task in _tasks_in(saved)], []
        if not queued:
            return
        if self._ids is None:
            self._ids = {task.id for task in (*self.original, *self.added)}
        held_out = {task.prompt_text for task in (*self._splits.validation, *self._splits.test)}
        new = list({task.id: task for task in queued if task.id not in self._ids}.values())
        if any(task.prompt_text in held_out for task in new):
            notice("A task was added whose prompt is in the validation or the test split. Such tasks are left out.")
        if new := list(self._usable([task for task in new if task.prompt_text not in held_out])):
            self._ids.update(task.id for task in new)
            self._add(encode([task.to_plain() for task in new]))

    def state_dict(self) -> dict[str, Any]:
        return {"additions": self._additions, "queued": self._queued}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for saved in state["additions"][len(self._additions) :]:
            self._add(saved)
        self._queued, self._ids = state["queued"], None

    def _add(self, saved: bytes) -> None:
        self._additions.append(saved)
        self.added += (tasks := _tasks_in(saved))
        for listener in self.listeners:
            listener(tasks)


def _tasks_in(saved: bytes) -> list[Task]:
    return [Task.from_plain(plain) for plain in decode(saved)]
