"""Many samples on fewer and fewer of the hardest tasks (DRIVE, Zhu et al. 2025)."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from components.advantages.base import Advantages
from components.curricula.epochs import Epochs
from components.curricula.uniform import Uniform
from components.errors import ConfigError
from components.rollouts.base import StepPlan
from components.types import Group, Task
from components.utils.bounds import Portion, PositiveInt
from components.utils.seeds import derive_seed
from components.utils.task_counts import TaskCounts


class HardFocus(Uniform):
    """Draws uniformly at first, and then narrows to the hardest tasks, with `samples_factor` times the samples.

    At each progress in `starts`, it keeps the matching fraction in `keeps` of the tasks tried so far: those with the
    lowest pass rates.
    """

    def __init__(
        self,
        starts: tuple[Portion, ...] = (0.2, 0.6, 0.8),
        keeps: tuple[Portion, ...] = (0.41, 0.29, 0.14),
        samples_factor: PositiveInt = 8,
    ) -> None:
        if len(starts) != len(keeps) or sorted(starts) != list(starts):
            raise ConfigError("curriculum.starts has to rise, and curriculum.keeps needs a share for each of them.")
        self.starts, self.keeps, self.samples_factor = starts, keeps, samples_factor
        self._phase = 0

    def start(self, tasks: Sequence[Task], seed: int) -> None:
        super().start(tasks, seed)
        self._counts = TaskCounts(tasks)

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        """New tasks join the current phase, and the next phase ranks them with the others."""
        super().add_tasks(tasks)
        self._counts.add_tasks(tasks)

    def adjust(self, plan: StepPlan) -> StepPlan:
        phase = sum(plan.progress >= start for start in self.starts)
        if phase > self._phase and len(tried := self._counts.attempts.nonzero()[0]):
            count = math.ceil(round(self.keeps[phase - 1] * len(tried), 9))
            self._focus(phase, tried[self._counts.rates(tried).argsort(kind="stable")[:count]].tolist())
        return replace(plan, samples=plan.samples * self.samples_factor) if self._phase else plan

    def step_metrics(self) -> Mapping[str, float]:
        return {"curriculum/tasks": len(self.epochs.indices)}

    def observe(self, groups: Sequence[Group], advantages: Advantages) -> None:
        self._counts.record(groups)

    def _focus(self, phase: int, indices: list[int]) -> None:
        self._phase, self.epochs = phase, Epochs(indices, derive_seed(self.seed, phase))

    def state_dict(self) -> dict[str, Any]:
        focus = {"phase": self._phase, "places": self.epochs.indices.tolist() if self._phase else []}
        return super().state_dict() | self._counts.state_dict() | focus

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["phase"]:
            self._focus(state["phase"], state["places"])
        super().load_state_dict(state)
        self._counts.load_state_dict(state)
