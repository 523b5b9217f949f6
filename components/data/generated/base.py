"""What the generated data sets share."""

import itertools
import random
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from components.data.base import DataSource, Splits
from components.data.fingerprint import task_id
from components.data.splitting import split_tasks
from components.types import Message, Task
from components.utils.bounds import Count, PositiveInt
from components.utils.seeds import derive_seed

_DRAWS_PER_PROBLEM = 10


@dataclass
class Generated(DataSource):
    """Each prompt follows the same few solved examples, as earlier turns, from which a small model takes the form."""

    problems: PositiveInt = 2000
    examples: Count = 2
    validation_size: Count | None = None
    test_size: Count | None = None

    templated = True
    name: ClassVar[str]

    @abstractmethod
    def tasks(self) -> Iterator[Task]:
        """Each with a response to learn from as its solution. Repeats are dropped."""

    def load(self) -> Splits:
        distinct = self._distinct()
        shown: list[Message] = []
        for task in itertools.islice(distinct, self.examples):
            shown += [{"role": "user", "content": task.prompt}, {"role": "assistant", "content": task.solution}]
        tasks = []
        for number, task in enumerate(itertools.islice(distinct, self.problems), 1):
            prompt = [*shown, {"role": "user", "content": task.prompt}] if shown else task.prompt
            tasks.append(replace(task, id=task_id(prompt, task.answer), prompt=prompt, origin=f"{self.name}, {number}"))
        return split_tasks(tasks, validation_size=self.validation_size, test_size=self.test_size)

    def describe(self) -> str:
        return f"{self.name} (generated)"

    def _distinct(self) -> Iterator[Task]:
        seen = set()
        for task in self.tasks():
            if task.prompt_text not in seen:
                seen.add(task.prompt_text)
                yield task


class Drawn(Generated):
    @abstractmethod
    def make(self, rng: random.Random) -> Task: ...

    def tasks(self) -> Iterator[Task]:
        rng = random.Random(derive_seed("generated", self.name))
        return (self.make(rng) for _ in range(_DRAWS_PER_PROBLEM * (self.problems + self.examples)))


def row(prompt: str, answer: str | None, solution: str, category: str | None = None, **columns: Any) -> Task:
    return Task("", prompt, answer, solution, category, columns)
