"""The tasks of a verifiers taskset. Their answers stay with verifiers, which scores the episodes."""

import json
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from components.data.base import DataSource, Splits
from components.data.fingerprint import task_id
from components.data.splitting import split_tasks
from components.errors import ConfigError
from components.types import Task
from components.utils.bounds import Count, PositiveInt
from components.utils.verifiers_process import VerifiersProcess


@dataclass
class VerifiersTasks(DataSource):
    taskset: str | None = None
    python: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    problems: PositiveInt = 100_000
    validation_size: Count | None = None
    test_size: Count | None = None

    def load(self) -> Splits:
        if not self.taskset:
            raise ConfigError("data=verifiers goes with env=verifiers env.taskset=ID.")
        settings = {"taskset": self.taskset, "options": self.options, "problems": self.problems}
        with closing(VerifiersProcess(self.python, "tasks", settings)) as worker:
            rows = [json.loads(line) for line in worker.process.stdout or ()]
            if not rows or rows.pop() is not None:
                raise worker.failure()
        return split_tasks(list(map(self._task, rows)), validation_size=self.validation_size, test_size=self.test_size)

    def describe(self) -> str:
        return f"the taskset {self.taskset}"

    def _task(self, row: dict[str, Any]) -> Task:
        origin = f"{self.taskset}, task {row['idx']}"
        prompt = row.get("prompt") or row.get("name") or origin
        return Task(task_id(prompt, row["key"]), prompt, columns={"idx": row["idx"], "key": row["key"]}, origin=origin)
