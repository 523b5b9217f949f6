"""The training tasks, to which a method or a callback may add while the run goes on."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from components.data.held_out import HeldOut
from components.errors import DataError
from components.rollouts.base import Admission
from components.types import Task
from components.utils.messages import decode, encode
from components.utils.notices import notice
from orchestrator.runs.files import json_lines


class TaskPool:
    def __init__(
        self,
        original: Sequence[Task],
        held_out: HeldOut,
        check: Callable[[Sequence[Task]], None],
        fit: Callable[[Sequence[Task]], Sequence[bool]],
    ) -> None:
        """`check` raises `DataError` for a task that is of no use, and `fit` says which the model has room for."""
        self.original, self._held_out, self._check, self._fit = original, held_out, check, fit
        self.added: list[Task] = []
        self.listeners: list[Callable[[Sequence[Task]], None]] = []
        self._additions: list[bytes] = []
        """Each in its saved form, so that a snapshot copies none of them."""
        self._queued: list[bytes] = []
        self._ids: set[str] | None = None
        self._proposals: list[tuple[Task, Admission, str]] = []

    def queue(self, tasks: Sequence[Task]) -> None:
        """Have the tasks join at the end of this step's rollouts, or of the next step's if those are over."""
        self._queued.append(_saved(tasks))

    def admit_queued(self) -> None:
        """These come from the user's code, so an unfit one is an error."""
        queued, self._queued = [task for saved in self._queued for task in _tasks_in(saved)], []
        admissions = self._admit(queued, is_strict=True)
        if Admission.HELD_OUT in admissions:
            notice("A task was added whose prompt is in the validation or the test split. Such tasks are left out.")
        if Admission.TOO_LONG in admissions:
            notice("A task was added that is too long for model.max_prompt_tokens. Such tasks are left out.")

    def propose(self, tasks: Sequence[Task]) -> list[Admission]:
        """These come from a model, so an unfit one is only counted. The others join at once."""
        return self._admit(_tasks_in(_saved(tasks)), is_strict=False)

    def take_proposals(self, step: int) -> tuple[dict[str, float], str]:
        """The metrics and the lines of `tasks.jsonl` for the tasks that were offered since the last call."""
        proposals, self._proposals = self._proposals, []
        counts = Counter(admission for _, admission, _ in proposals)
        metrics = {f"tasks/{each}": counts[each] for each in Admission} if proposals else {}
        lines = [
            {"step": step, "admission": admission, "task_id": task.id, "prompt": task.prompt_text}
            | {"answer": task.answer, "category": task.category}
            | ({"reason": reason} if reason else {})
            for task, admission, reason in proposals
        ]
        pool = {"tasks/pool": len(self.original) + len(self.added)} if self.added else {}
        return {**metrics, **pool}, json_lines(lines)

    def state_dict(self) -> dict[str, Any]:
        return {"additions": self._additions, "queued": self._queued}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for saved in state["additions"][len(self._additions) :]:
            self._add(saved)
        self._queued, self._ids = state["queued"], None

    def _admit(self, tasks: Sequence[Task], *, is_strict: bool) -> list[Admission]:
        if not tasks:
            return []
        if self._ids is None:
            self._ids = {task.id for task in (*self.original, *self.added)}
        admissions, new = [], []
        for task, is_held_out in zip(tasks, self._held_out.overlap(tasks), strict=True):
            admission, reason = Admission.ADDED, ""
            if task.id in self._ids:
                admission = Admission.KNOWN
            elif is_held_out:
                admission = Admission.HELD_OUT
            elif reason := self._fault_of(task, is_strict=is_strict):
                admission = Admission.UNFIT
            elif not self._fit([task])[0]:
                admission = Admission.TOO_LONG
            else:
                self._ids.add(task.id)
                new.append(task)
            admissions.append(admission)
            self._proposals.append((task, admission, reason))
        if new:
            self._add(_saved(new))
        return admissions

    def _fault_of(self, task: Task, *, is_strict: bool) -> str:
        try:
            self._check([task])
        except DataError as error:
            if is_strict:
                raise
            return " ".join(str(error).split())
        return ""

    def _add(self, saved: bytes) -> None:
        """Tasks join as a resume will read them, so that both go on alike."""
        self._additions.append(saved)
        self.added += (tasks := _tasks_in(saved))
        for listener in self.listeners:
            listener(tasks)


def _saved(tasks: Sequence[Task]) -> bytes:
    try:
        return encode([task.to_plain() for task in tasks])
    except TypeError as error:
        raise DataError(
            f"An added task cannot be saved. {error} Its columns may hold numbers, text, lists and dicts."
        ) from None


def _tasks_in(saved: bytes) -> list[Task]:
    return [Task.from_plain(plain) for plain in decode(saved)]
