"""Rows in proportion to their advantage, as A-LoL draws them (Baheti et al. 2023)."""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence
from typing import Any

from components.curricula.base import Curriculum
from components.data.cells import UnfitRow
from components.data.given import advantages_over_values
from components.errors import DataError
from components.types import Task
from components.utils.seeds import derive_seed


class Priority(Curriculum):
    """Draws each row in proportion to how far its responses' rewards are above its prompt's value."""

    def start(self, tasks: Sequence[Task], seed: int) -> None:
        super().start(tasks, seed)
        self._drawn = 0
        self._cumulative = list(itertools.accumulate(self._weights(tasks)))
        if not self._cumulative[-1]:
            raise DataError("No response's reward is above its prompt's value, so there is nothing to learn from.")

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        """The values of new prompts are estimated from all rows so far. Earlier rows keep their weights."""
        super().add_tasks(tasks)
        for weight in self._weights(tasks):
            self._cumulative.append(self._cumulative[-1] + weight)

    def _weights(self, tasks: Sequence[Task]) -> list[float]:
        try:
            advantages = advantages_over_values(self.tasks)
        except UnfitRow as fault:
            raise DataError(f"curriculum=priority needs scored responses, and in a row {fault}.") from None
        return [sum(max(each, 0) for each in advantages[task.id]) for task in tasks]

    def draw(self, count: int) -> list[Task]:
        self._drawn += count
        rng = random.Random(derive_seed(self.seed, self._drawn))
        return rng.choices(self.tasks, cum_weights=self._cumulative, k=count)

    def state_dict(self) -> dict[str, Any]:
        return {"drawn": self._drawn}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._drawn = state["drawn"]
