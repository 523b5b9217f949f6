"""Generated sums of chosen difficulty."""

import itertools
import math
import operator
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge, Le

from components.data.base import DataSource, Splits, made_up_pair
from components.data.fingerprint import content_hash, task_id
from components.data.splitting import split_tasks
from components.errors import ConfigError, did_you_mean
from components.types import Task
from components.utils.bounds import Count, PositiveInt
from components.utils.seeds import derive_seed

Operation = Literal["add", "subtract", "multiply", "divide"]

_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_OPERATORS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.floordiv}
_DRAWS_PER_PROBLEM = 20
"""Bounds the search where most draws are refused, as in a long subtraction that must not go below zero."""


@dataclass
class Arithmetic(DataSource):
    """Problems such as `What is 17 + 25?`, each of one operation, which is its category, with its working.

    Divisions come out even: their divisors and result lie between `smallest` and `largest`, the dividend need not.
    """

    operations: list[Operation] = field(default_factory=lambda: ["add", "subtract"])
    smallest: int = 0
    largest: int = 50
    terms: Annotated[int, Ge(2), Le(100)] = 2
    negative_results: bool = False
    template: str = "What is {expression}?"
    max_problems: PositiveInt = 10_000
    """For each operation. Where more are possible, a fixed sample is taken."""
    validation_size: Count | None = 200
    test_size: Count | None = 200

    def __post_init__(self) -> None:
        if not self.operations:
            raise ConfigError(f"data.operations is empty. Choose from: {', '.join(_SIGNS)}.")
        for operation in self.operations:
            if operation not in _SIGNS:
                raise ConfigError(f"data.operations has no {operation!r}. {did_you_mean(operation, _SIGNS)}")
        if self.smallest > self.largest:
            raise ConfigError(f"data.smallest={self.smallest} is above data.largest={self.largest}. Swap them.")
        if "{expression}" not in self.template:
            raise ConfigError("data.template needs {expression} where the sum goes, as in 'What is {expression}?'.")
        possible = len(set(self.operations)) * min(self._combinations, self.max_problems)
        if (self.validation_size or 0) + (self.test_size or 0) >= possible:
            raise ConfigError(
                f"These settings give at most {possible} problems, which leaves none to train on. Raise data.largest "
                "or data.max_problems, or set data.validation_size=null data.test_size=null to hold out a tenth each."
            )

    def load(self) -> Splits:
        tasks: list[Task] = []
        families: dict[str, str] = {}
        for operation in dict.fromkeys(self.operations):
            problems = list(itertools.islice(self._problems(operation), self.max_problems))
            if not problems:
                raise ConfigError(
                    f"No {operation!r} problem was found with {self.terms} terms from {self.smallest} to "
                    f"{self.largest}. Widen that range, lower data.terms, or set data.negative_results=true."
                )
            for operands, result in problems:
                task = self._task(operation, operands, result)
                tasks.append(task)
                families[task.id] = _family(operation, operands)
        return split_tasks(
            tasks, validation_size=self.validation_size, test_size=self.test_size, key=lambda task: families[task.id]
        )

    def describe(self) -> str:
        return f"arithmetic ({', '.join(self.operations)}; {self.terms} terms from {self.smallest} to {self.largest})"

    @property
    def _combinations(self) -> int:
        return (self.largest - self.smallest + 1) ** self.terms

    def _problems(self, operation: Operation) -> Iterator[tuple[tuple[int, ...], int]]:
        for first, *rest in self._draws(random.Random(derive_seed("arithmetic", operation))):
            match operation:
                case "add":
                    result = first + sum(rest)
                case "subtract":
                    result = first - sum(rest)
                case "multiply":
                    result = first * math.prod(rest)
                case "divide":
                    if 0 in rest:
                        continue
                    first, result = first * math.prod(rest), first
            if result >= 0 or self.negative_results:
                yield (first, *rest), result

    def _draws(self, generator: random.Random) -> Iterator[tuple[int, ...]]:
        """Distinct tuples of operands in random order: all of them, where they are few enough."""
        limit = _DRAWS_PER_PROBLEM * self.max_problems
        if self._combinations <= limit:
            every = list(itertools.product(range(self.smallest, self.largest + 1), repeat=self.terms))
            generator.shuffle(every)
            yield from every
            return
        seen = set()
        for _ in range(limit):
            operands = tuple(generator.randint(self.smallest, self.largest) for _ in range(self.terms))
            if operands not in seen:
                seen.add(operands)
                yield operands

    def _task(self, operation: Operation, operands: tuple[int, ...], result: int) -> Task:
        written = [str(operands[0]), *(f"({number})" if number < 0 else str(number) for number in operands[1:])]
        expression = f" {_SIGNS[operation]} ".join(written)
        # Not str.format, so that a template may hold \boxed{}.
        prompt, answer = self.template.replace("{expression}", expression), str(result)
        solution = _working(operation, operands, written)
        wrong = result + (-2, -1, 1, 2, 10)[derive_seed(expression) % 5]
        pair = made_up_pair(solution, f"{solution.removesuffix(f'{answer}.')}{wrong}.")
        return Task(task_id(prompt, answer), prompt, answer, solution, operation, pair, f"arithmetic, {expression}")


def _working(operation: Operation, operands: tuple[int, ...], written: list[str]) -> str:
    """One operand at a time. A lone sum or difference takes the tens first."""
    first, *rest = operands
    if len(rest) == 1 and operation in ("add", "subtract") and rest[0] > 10 and rest[0] % 10:
        rest = [rest[0] - rest[0] % 10, rest[0] % 10]
        written = [written[0], *map(str, rest)]
    steps = []
    for operand, text in zip(rest, written[1:], strict=True):
        result = _OPERATORS[operation](first, operand)
        steps.append(f"{first} {_SIGNS[operation]} {text} = {result}.")
        first = result
    return " ".join(steps)


def _family(operation: Operation, operands: tuple[int, ...]) -> str:
    """Equal for problems that only reorder operands, since training on 17 + 25 gives 25 + 17 away."""
    fixed = 0 if operation in ("add", "multiply") else 1
    return content_hash(operation, operands[:fixed], sorted(operands[fixed:]))
