"""A task that a tiny, randomly initialised model learns within a minute."""

import itertools
import random
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from components.data.base import DataSource, Splits, made_up_pair
from components.data.fingerprint import task_id
from components.data.splitting import split_tasks
from components.errors import ConfigError
from components.types import Task
from components.utils.bounds import Count, PositiveInt
from components.utils.seeds import derive_seed


@dataclass
class Toy(DataSource):
    """`last digit of 4927` has the answer `7`. With several `digits` to ask for, each number of them is a category."""

    problems: PositiveInt = 4000
    digits: tuple[Annotated[int, Ge(1), Le(12)], ...] = (1,)
    lead: str = ""
    validation_size: Count | None = 200
    test_size: Count | None = 200

    def __post_init__(self) -> None:
        if not self.digits:
            raise ConfigError("data.digits is empty. Say how many to ask for, as in data.digits=[1,2].")
        length = max(4, *self.digits)
        self._numbers = range(10 ** (length - 1), 10**length)
        if self.problems > len(self._numbers):
            raise ConfigError(
                f"data.problems={self.problems} is too many: there are only {len(self._numbers)} numbers."
            )
        if (self.validation_size or 0) + (self.test_size or 0) >= self.problems:
            raise ConfigError(
                f"data.problems={self.problems} leaves nothing to train on. "
                "Raise it, or lower data.validation_size and data.test_size."
            )

    def load(self) -> Splits:
        tasks = []
        numbers = random.Random(derive_seed("toy")).sample(self._numbers, self.problems)
        for number, count in zip(numbers, itertools.cycle(self.digits)):
            prompt, answer = (
                f"last {'digit' if count == 1 else f'{count} digits'} of {number}",
                self.lead + str(number)[-count:],
            )
            category = f"last_{count}" if len(self.digits) > 1 else None
            pair = made_up_pair(answer, f"{answer[:-1]}{(number + 1 + derive_seed(number) % 9) % 10}")
            tasks.append(Task(task_id(prompt, answer), prompt, answer, answer, category, pair, f"toy, {number}"))
        return split_tasks(tasks, validation_size=self.validation_size, test_size=self.test_size)

    def describe(self) -> str:
        return "toy (the last digit of a number)"
