"""`eval.sets`: further data that a run is evaluated on."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from components.data.base import DataSource, Splits
from components.data.refused import without_refused
from components.errors import ConfigError, DataError
from components.types import Task
from components.utils.bounds import PositiveInt


@dataclass(frozen=True)
class EvalSet:
    data: DataSource
    problems: PositiveInt | None = None
    """None takes all."""
    samples: PositiveInt | None = None
    """None follows `eval.samples`."""
    split: Literal["auto", "test", "validation", "train", "all"] = "auto"
    """`auto` is all of a lone file, and otherwise the test split."""

    def tasks(self, name: str, check: Callable[[Sequence[Task]], None]) -> Sequence[Task]:
        """`check` raises for tasks that the run's reward or environment cannot use."""
        splits = self.data.load()
        split = self.split if self.split != "auto" else "all" if self.data.has_one_file else "test"
        if split == "all":
            chosen = [replace(task, held_out=False) for task in (*splits.test, *splits.validation, *splits.train)]
        elif not (chosen := getattr(splits, split)):
            raise DataError(f"{self.data.describe()} has no {split} tasks. Set eval.sets.{name}.split=all.")
        return without_refused(self.data, Splits([], [], chosen[: self.problems]), check).test


def check_set_names(names: Iterable[str]) -> None:
    for name in names:
        if name == "accuracy" or not re.fullmatch(r"[A-Za-z0-9_-]+", str(name)):
            raise ConfigError(f"eval.sets.{name} needs another name, of letters, digits, _ and -, but not `accuracy`.")
