"""A task that a tiny, randomly initialised model learns within a minute."""

import random
from dataclasses import dataclass

from components.bounds import Count, PositiveInt
from components.data.base import DataSource, Splits
from components.data.fingerprint import task_id
from components.data.splitting import split_tasks
from components.errors import ConfigError
from components.seeds import derive_seed
from components.types import Task


@dataclass
class Toy(DataSource):
    """`last digit of 4927` has the answer `7`."""

    problems: PositiveInt = 4000
    validation_size: Count | None = 200
    test_size: Count | None = 200

    def __post_init__(self) -> None:
        if self.problems > 9000:
            raise ConfigError(f"data.problems={self.problems} is too many: there are only 9000 four-digit numbers.")
        if (self.validation_size or 0) + (self.test_size or 0) >= self.problems:
            raise ConfigError(
                f"data.problems={self.problems} leaves nothing to train on. "
                "Raise it, or lower data.validation_size and data.test_size."
            )

    def load(self) -> Splits:
        tasks = []
        for number in random.Random(derive_seed("toy")).sample(range(1000, 10000), self.problems):
            prompt, answer = f"last digit of {number}", str(number % 10)
            tasks.append(Task(task_id(prompt, answer), prompt, answer, origin=f"toy, {number}"))
        return split_tasks(tasks, validation_size=self.validation_size, test_size=self.test_size)

    def describe(self) -> str:
        return "toy (the last digit of a number)"
