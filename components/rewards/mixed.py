"""A reward that routes each row to the reward of its domain."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from components.errors import ConfigError
from components.rewards.base import Reward
from components.rewards.composite import Composite
from components.rewards.scoring.failures import refuse_tasks, score_safely
from components.types import Episode, Group, Score, Task

if TYPE_CHECKING:
    from components.models.run_context import RunContext


class Mixed(Composite):
    """The reward of the domain that the row's category, or its value in column, names. Each is logged apart."""

    def __init__(self, domains: Mapping[str, Any], column: str | None = None) -> None:
        super().__init__(domains)
        if not self.parts:
            raise ConfigError("reward.domains is empty. Add one, as in reward.domains.algebra=math.")
        self.column = column

    def check(self, tasks: Sequence[Task]) -> None:
        refuse_tasks(
            [(task, f"the domain is {self._domain(task)}") for task in tasks if self._domain(task) not in self.parts],
            "No reward is given for the domain",
            f"reward.domains has {', '.join(self.parts)}. Add one, as in reward.domains.NAME=math, "
            "or name the column that holds the domain with reward.column.",
        )
        for name, part in self.parts.items():
            if own := [task for task in tasks if self._domain(task) == name]:
                part.check(own)

    def reference(self, task: Task) -> str | None:
        return self.parts[self._domain(task)].reference(task)

    def verifying_parts(self, tasks: Sequence[Task]) -> Iterator[tuple[Reward, Sequence[Task]]]:
        for name, part in self.parts.items():
            yield from part.verifying_parts([task for task in tasks if self._domain(task) == name])

    def measure(self, groups: Sequence[Group], run_context: RunContext) -> None:
        for name, part in self.parts.items():
            part.measure([group for group in groups if self._domain(group.task) == name], run_context)

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        domains = [self._domain(episode.task) for episode in episodes]
        scores = {}
        for name in dict.fromkeys(domains):
            own = [episode for episode, domain in zip(episodes, domains, strict=True) if domain == name]
            scores[name] = iter(score_safely(self.parts[name], own))
        return [_named(next(scores[domain]), domain) for domain in domains]

    def _domain(self, task: Task) -> str:
        return str(task.columns.get(self.column, task.category) if self.column else task.category)


def _named(score: Score, domain: str) -> Score:
    own = {domain: score.reward, f"{domain}/accuracy": score.correct}
    parts = {f"{domain}/{name}": value for name, value in score.parts.items()}
    return replace(score, parts={name: float(value) for name, value in own.items() if value is not None} | parts)
