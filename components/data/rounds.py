"""Tasks that are only numbers, for environments that make up their own problems."""

from dataclasses import dataclass, field

from components.data.base import DataSource, Splits
from components.data.fingerprint import task_id
from components.types import Task
from components.utils.bounds import Count, PositiveInt


@dataclass
class Rounds(DataSource):
    problems: PositiveInt = 1000
    validation_size: Count = 200
    test_size: Count = 200
    opponents: list[str] = field(default_factory=list)
    """The opponents during training."""
    eval_opponents: list[str] = field(default_factory=list)

    templated = True

    def load(self) -> Splits:
        return Splits(
            _tasks("training", self.problems, self.opponents),
            _tasks("validation", self.validation_size, self.eval_opponents),
            _tasks("test", self.test_size, self.eval_opponents),
            [],
        )

    def describe(self) -> str:
        return "numbered rounds"


def _tasks(split: str, count: int, opponents: list[str]) -> list[Task]:
    """Make the tasks of a split. Each opponent is met as the first player and as the second."""
    tasks = []
    for number in range(count):
        opponent = opponents[number // 2 % len(opponents)] if opponents else None
        prompt = f"{split} round {number + 1}" + (f", against {opponent}" if opponent else "")
        columns = {"opponent": opponent, "seat": number % 2} if opponent else {}
        tasks.append(Task(task_id(prompt, None), prompt, category=opponent, columns=columns, origin=prompt))
    return tasks
