"""Disjoint train, validation and test splits, decided by content alone."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from operator import attrgetter

from components.data.base import Splits
from components.data.fingerprint import content_hash, prompt_key
from components.errors import DataError
from components.types import Task

MOST_HELD_OUT = 500
"""Where no size is given, a split takes a tenth of the tasks, up to this many."""
FEW_TO_EVALUATE = 20

_Keyed = list[tuple[str, Task]]


def split_tasks(
    train: Sequence[Task],
    *,
    validation: Sequence[Task] | None = None,
    test: Sequence[Task] | None = None,
    validation_size: int | None = None,
    test_size: int | None = None,
    key: Callable[[Task], str] = prompt_key,
    notes: Sequence[str] = (),
) -> Splits:
    """Hold out from `train` whichever of `validation` and `test` is not given.

    `key` is a hash, and tasks that share it stay together. Validation takes the lowest keys and test the highest, so
    resizing one leaves the other as it was.
    """
    notes = list(notes)
    fates = ("are trained once", "count as further samples of it", "count as further samples of it")
    keyed_train, keyed_validation, keyed_test = (
        [(key(task), task) for task in _counting_repeats(tasks or (), notes, fate)]
        for tasks, fate in zip((train, validation, test), fates, strict=True)
    )
    keyed_validation = _without_overlap(keyed_validation, "validation", keyed_test, "test", notes)
    keyed_train = _without_overlap(keyed_train, "training", keyed_test, "test", notes)
    keyed_train = _without_overlap(keyed_train, "training", keyed_validation, "validation", notes)
    if not train:
        return Splits([], _by_id(keyed_validation), _by_id(keyed_test), notes)
    if not keyed_train:
        raise DataError(
            "Every training prompt is also in the validation or test data, so nothing is left to train on. "
            "Give different files, or only the training file: tasks are then held out from it."
        )

    counts = Counter(task_key for task_key, _ in keyed_train)
    tenth = min(len(keyed_train) // 10, MOST_HELD_OUT)
    free = sorted(counts, reverse=True)
    if validation is None:
        keys = _hold_out(free, counts, "validation_size", validation_size, default=max(tenth, 1))
        keyed_validation = _held_out(keyed_train, keys)
    if test is None:
        free.reverse()
        keys = _hold_out(free, counts, "test_size", test_size, default=tenth)
        keyed_test = _held_out(keyed_train, keys)
    left = set(free)
    kept = [task for task_key, task in keyed_train if task_key in left]

    if validation is None and validation_size is None and len(keyed_validation) < FEW_TO_EVALUATE:
        notes.append(
            f"The data is small: {len(kept)} to train on, {len(keyed_validation)} for validation and "
            f"{len(keyed_test)} for test, so evaluations will say little. Add rows, or validation data of its own."
        )
    return Splits(kept, _by_id(keyed_validation), _by_id(keyed_test), notes)


def _hold_out(free: list[str], counts: Counter[str], setting: str, size: int | None, default: int) -> set[str]:
    """Pop keys off `free` until they cover `size` tasks. One key always stays, for training."""
    wanted = default if size is None else size
    keys: set[str] = set()
    held = 0
    while held < wanted and len(free) > 1:
        held += counts[free[-1]]
        keys.add(free.pop())
    if size is not None and held < size:
        raise DataError(
            f"data.{setting}={size} leaves nothing to train on: there are {counts.total()} tasks in all. "
            "Lower it, or set it to null to hold out a tenth."
        )
    return keys


def _held_out(tasks: _Keyed, keys: set[str]) -> _Keyed:
    return [(key, replace(task, held_out=True)) for key, task in tasks if key in keys]


def _counting_repeats(tasks: Sequence[Task], notes: list[str], fate: str) -> list[Task]:
    """Exact repeats become one task. Tasks that differ only beyond prompt and answer get ids that cover the rest."""
    uses = Counter(task.id for task in tasks)
    unique: dict[str, Task] = {}
    repeats = []
    for task in tasks:
        if uses[task.id] > 1:
            task = replace(task, id=content_hash(task.id, task.solution, task.category, dict(task.columns)))
        if task.id in unique and task.given != unique[task.id].given:
            task = replace(task, id=content_hash(task.id, {role: each.messages for role, each in task.given.items()}))
        if task.id in unique:
            repeats.append(task)
            unique[task.id] = replace(unique[task.id], repeats=unique[task.id].repeats + 1)
        else:
            unique[task.id] = task
    if repeats:
        notes.append(f"Rows that repeat an earlier one {fate}: {count_and_first(repeats)}.")
    return list(unique.values())


def _without_overlap(tasks: _Keyed, name: str, others: _Keyed, others_name: str, notes: list[str]) -> _Keyed:
    taken = {key for key, _ in others}
    dropped = [task for key, task in tasks if key in taken]
    if not dropped:
        return tasks
    notes.append(
        f"Prompts that are also in the {others_name} data were dropped from the {name} data: "
        f"{count_and_first(dropped)}."
    )
    return [pair for pair in tasks if pair[0] not in taken]


def _by_id(keyed: Iterable[tuple[str, Task]]) -> list[Task]:
    """Sort tasks by id.

    Ids are hashes, so the first N are a fair sample even of a file that is sorted by difficulty.
    """
    return sorted((task for _, task in keyed), key=attrgetter("id"))


def count_and_first(tasks: Sequence[Task]) -> str:
    """Describe some tasks for a message, such as `3, the first at train.csv, line 7`."""
    return f"{len(tasks):,}, {'at' if len(tasks) == 1 else 'the first at'} {tasks[0].origin}"
