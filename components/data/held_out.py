"""Keeps tasks that are made during a run apart from those that it is evaluated on."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from components.data.base import Splits
from components.types import Task, text_of


@dataclass(frozen=True)
class HeldOut:
    """`is_templated` data has prompts that are alike by design, so only an equal one counts there."""

    splits: Splits
    is_templated: bool

    def overlap(self, tasks: Sequence[Task]) -> list[bool]:
        """Whether each task's problem equals a held-out one, or holds more than half of one in shared 8-grams."""
        from components.statistics.contamination import ngram_decontaminate

        problems = [_problem(task) for task in tasks]
        found = {index for index, task in enumerate(tasks) if _identity(task) in self._identities}
        while self._texts and not self.is_templated:
            # Each held-out prompt names only the task that matches it best, so the others are looked at again.
            rest = [index for index, task in enumerate(tasks) if index not in found and not task.images]
            overlaps = ngram_decontaminate([problems[index] for index in rest], self._texts) if rest else []
            if not (flagged := {rest[each.row] for each in overlaps if each.flagged and each.row is not None}):
                break
            found |= flagged
        return [index in found for index in range(len(tasks))]

    @functools.cached_property
    def _tasks(self) -> list[Task]:
        splits = self.splits
        return [task for split in (splits.validation, splits.test, *splits.sets.values()) for task in split]

    @functools.cached_property
    def _identities(self) -> set[tuple[object, ...]]:
        return set(map(_identity, self._tasks))

    @functools.cached_property
    def _texts(self) -> list[str]:
        return list(dict.fromkeys(_problem(task) for task in self._tasks if not task.images))


def _problem(task: Task) -> str:
    """The user's last message, without what `data.instruction` has added. Earlier ones may be solved examples."""
    asked = next((message for message in reversed(task.messages) if message["role"] == "user"), task.messages[-1])
    text = text_of(asked["content"])
    return text.replace(task.instruction, "") if task.instruction else text


def _identity(task: Task) -> tuple[object, ...]:
    return "".join(_problem(task).casefold().split()), task.images
