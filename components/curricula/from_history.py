"""Selecting tasks by how an earlier run did on them."""

from __future__ import annotations

import heapq
import itertools
import json
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, pstdev
from typing import Annotated, Any

from annotated_types import Le

from components.curricula.epochs import Epochs
from components.curricula.uniform import Uniform
from components.data.fingerprint import content_hash
from components.errors import ConfigError, DataError
from components.types import Task
from components.utils.bounds import PositiveInt
from components.utils.notices import notice

Curves = Mapping[str, Sequence[float]]
"""By task id, the task's pass rate at each visit."""


class FromHistory(Uniform):
    """Draws in shuffled epochs from a selection of the tasks that an earlier run visited at least twice."""

    takes_new_tasks = False

    def __init__(self, history_path: str) -> None:
        path = Path(history_path)
        self._file = path / "history.jsonl" if path.is_dir() else path
        if not self._file.is_file():
            raise ConfigError(f"curriculum.history_path: there is no {self._file}. Give an earlier run's folder.")

    @abstractmethod
    def select(self, curves: Curves) -> list[str]:
        """Return the ids of the tasks to train on."""

    def start(self, tasks: Sequence[Task], seed: int) -> None:
        super().start(tasks, seed)
        indices = {task.id: index for index, task in enumerate(tasks)}
        curves = {task_id: own for task_id, own in self._curves().items() if task_id in indices and len(own) > 1}
        if not curves:
            raise DataError(
                f"{self._file} has no task of this data that was visited twice. "
                "Train the earlier run on the same data, for two epochs or more."
            )
        if not (selected := self.select(curves)):
            notice(
                f"No task in {self._file} meets the curriculum's bar, so it takes all {len(curves):,} with a history."
            )
        self._chosen = sorted(indices[task_id] for task_id in selected or curves)
        self._fingerprint = content_hash(self._chosen)
        self.epochs = Epochs(self._chosen, seed)

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        raise ConfigError(
            f"Tasks cannot be added under the curriculum {type(self).__name__}, which selects its tasks once, from an "
            "earlier run's history. Choose another curriculum, such as curriculum=uniform."
        )

    def step_metrics(self) -> Mapping[str, float]:
        return {"curriculum/tasks": len(self._chosen)}

    def _curves(self) -> Curves:
        curves = defaultdict(list)
        with self._file.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    visit = json.loads(line)
                    curves[visit["task_id"]].append(visit["correct"] / visit["attempts"])
                except (ValueError, LookupError, TypeError, ZeroDivisionError):
                    if line.endswith(b"\n"):  # A killed run may have left half of its last one.
                        raise DataError(f"{self._file}, line {number} is not a line of a run's history.") from None
        return curves

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"selection": self._fingerprint}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["selection"] != self._fingerprint:
            raise DataError(f"{self._file} has changed since this run began, and selects other tasks. Restore it.")
        super().load_state_dict(state)


class LearningImpact(FromHistory):
    """Keeps the tasks whose learning curve is close to the mean curve: 1 - Σ (p - m)² / Σ (1 - m)² ≥ threshold.

    The sums are over the task's visits, and m is the mean p of all tasks at that visit.
    """

    def __init__(self, history_path: str, threshold: Annotated[float, Le(1)] = 0.6) -> None:
        super().__init__(history_path)
        self.threshold = threshold

    def select(self, curves: Curves) -> list[str]:
        means = [fmean(p for p in visit if p is not None) for visit in itertools.zip_longest(*curves.values())]
        selected = []
        for task_id, own in curves.items():
            distance = sum((p - mean) ** 2 for p, mean in zip(own, means, strict=False))
            if (scale := sum((1 - mean) ** 2 for mean in means[: len(own)])) and 1 - distance / scale >= self.threshold:
                selected.append(task_id)
        return selected


class HistoricalVariance(FromHistory):
    """Keeps the `keep` tasks whose pass rate varied most between visits. They repeat to fill a batch."""

    def __init__(self, history_path: str, keep: PositiveInt = 1) -> None:
        super().__init__(history_path)
        self.keep = keep

    def select(self, curves: Curves) -> list[str]:
        return heapq.nlargest(self.keep, curves, key=lambda task_id: pstdev(curves[task_id]))
