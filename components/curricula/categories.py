"""Curricula that first draw a category, and then its next task."""

from __future__ import annotations

import math
import random
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from components.advantages.base import Advantages
from components.curricula.base import Curriculum
from components.curricula.epochs import Epochs
from components.errors import ConfigError, did_you_mean
from components.types import Group, Task
from components.utils.bounds import NonNegative, Portion, Positive
from components.utils.notices import notice
from components.utils.seeds import derive_seed

_MOST_LOGGED = 20
"""With more categories than this, their probabilities are not logged."""


class ByCategory(Curriculum):
    """Draws a category by `chances`, and then the next task from that category's own shuffled epochs."""

    @abstractmethod
    def chances(self) -> list[float]:
        """The unnormalised probability of each category in `names`."""

    def start(self, tasks: Sequence[Task], seed: int) -> None:
        super().start(tasks, seed)
        self._epochs: dict[str, Epochs] = {}
        self._sort_into_categories(tasks, 0)
        if len(self.names) == 1:
            notice("The data has one category, so this curriculum is the uniform one. See data.category_column.")

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        self._sort_into_categories(tasks, len(self.tasks))
        super().add_tasks(tasks)

    def _sort_into_categories(self, tasks: Sequence[Task], first_index: int) -> None:
        indices = defaultdict(list)
        for index, task in enumerate(tasks, first_index):
            indices[str(task.category)].append(index)
        for name in sorted(indices):
            if name in self._epochs:
                self._epochs[name].add(indices[name])
            else:
                self._epochs[name] = Epochs(indices[name], derive_seed(self.seed, name))
        self.names = list(self._epochs)

    def step_metrics(self) -> Mapping[str, float]:
        if len(self.names) > _MOST_LOGGED:
            return {}
        chances = self.chances()
        named = zip(self.names, chances, strict=True)
        return {f"curriculum/chance/{name}": chance / sum(chances) for name, chance in named}

    def draw(self, count: int) -> list[Task]:
        rng = random.Random(derive_seed(self.seed, sum(epochs.drawn for epochs in self._epochs.values())))
        return [self.tasks[self._epochs[name].take(1)[0]] for name in rng.choices(self.names, self.chances(), k=count)]

    def state_dict(self) -> dict[str, Any]:
        return {
            "drawn": {name: epochs.drawn for name, epochs in self._epochs.items()},
            "positions": {name: epochs.position for name, epochs in self._epochs.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, drawn in state["drawn"].items():
            self._epochs[name].restore(drawn, state.get("positions", {}).get(name))


class Mixture(ByCategory):
    """Draws each category in proportion to its weight, whatever its size. The default weight is `others`."""

    def __init__(self, weights: dict[str, NonNegative] | None = None, others: NonNegative = 1.0) -> None:
        self.weights, self.others = weights or {}, others

    def start(self, tasks: Sequence[Task], seed: int) -> None:
        super().start(tasks, seed)
        if unknown := self.weights.keys() - set(self.names):
            name = min(unknown)
            raise ConfigError(f"curriculum.weights.{name}: no task has that category. {did_you_mean(name, self.names)}")
        if not any(self.chances()):
            raise ConfigError("Every category has the weight 0, so nothing could be drawn. Raise one.")

    def chances(self) -> list[float]:
        return [self.weights.get(name, self.others) for name in self.names]


class Bandit(ByCategory):
    """Draws categories by softmax(Q / temperature). After a step, Q += rate (the category's mean |advantage| - Q).

    Q starts at 0, and a category that was not in the batch has a mean of 0.
    """

    def __init__(self, rate: Portion = 0.5, temperature: Positive = 1.0) -> None:
        self.rate, self.temperature = rate, temperature

    def start(self, tasks: Sequence[Task], seed: int) -> None:
        super().start(tasks, seed)
        self._values = dict.fromkeys(self.names, 0.0)

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        super().add_tasks(tasks)
        self._values = dict.fromkeys(self.names, 0.0) | self._values

    def chances(self) -> list[float]:
        best = max(self._values.values())
        return [math.exp((self._values[name] - best) / self.temperature) for name in self.names]

    def observe(self, groups: Sequence[Group], advantages: Advantages) -> None:
        sizes = defaultdict(list)
        for episode, own in zip((each for group in groups for each in group.scored), advantages, strict=True):
            if episode.length and not episode.aided:
                sizes[str(episode.task.category)].append(float(abs(own).mean()))
        self._values = {name: q + self.rate * (fmean(sizes[name] or [0]) - q) for name, q in self._values.items()}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"values": self._values}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._values = state["values"]
