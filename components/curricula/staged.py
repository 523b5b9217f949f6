"""Data, length, samples and reward by stage, as in AceReason (Chen et al. 2025)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any

from annotated_types import Ge

from components.advantages.base import Advantages
from components.curricula.uniform import Uniform
from components.errors import ConfigError, did_you_mean
from components.rewards.functions.custom import as_reward
from components.rollouts.base import StepPlan
from components.types import Group, Stateful, Task
from components.utils.bounds import Portion, PositiveInt, Share
from components.utils.notices import notice
from components.utils.task_counts import TaskCounts

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Stage:
    """One stage. What it does not set is as in the run. It ends after `steps`, or when accuracy reaches `score`."""

    categories: list[str] | None = None
    max_pass_rate: Share | None = None
    length: Portion = 1.0
    samples: Annotated[int, Ge(2)] | None = None
    reward: Any = None
    steps: PositiveInt | None = None
    score: Portion | None = None


class Staged(Uniform):
    """Runs stages in order, each with its own categories, fraction of sampling.max_tokens, samples and reward.

    A stage with `max_pass_rate` leaves out the tasks whose pass rate was higher when it began. A stage's `score` is
    compared with the mean training accuracy of the last `window` steps. The last stage runs to the end.
    """

    def __init__(self, stages: dict[str, Stage], window: PositiveInt = 3) -> None:
        self.stages, self.window = list(stages.items()), window
        if not stages:
            raise ConfigError("curriculum.stages is empty. Add one, as in curriculum.stages.first.length=0.5.")
        for name, stage in self.stages[:-1]:
            if not (stage.steps or stage.score):
                raise ConfigError(f"The stage {name} would never end. Set curriculum.stages.{name}.steps or .score.")
        self._rewards = {name: as_reward(stage.reward) for name, stage in self.stages if stage.reward}
        self._number, self._steps = 0, 0
        self._scores: list[float] = []

    def start(self, tasks: Sequence[Task], seed: int) -> None:
        super().start(tasks, seed)
        self._counts = TaskCounts(tasks)
        known = {str(task.category) for task in tasks}
        for name, stage in self.stages:
            if unknown := set(stage.categories or ()) - known:
                category = min(unknown)
                raise ConfigError(f"The stage {name} asks for the category {category}. {did_you_mean(category, known)}")
        self._chosen = self._masks_by_stage(tasks)
        self._allowed = self._chosen[0]

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        """A new task joins every stage that has its category, the current one included."""
        import numpy as np

        masks = self._masks_by_stage(tasks)
        self._chosen = [np.concatenate(pair) for pair in zip(self._chosen, masks, strict=True)]
        self._allowed = np.concatenate([self._allowed, masks[self._number]])
        self._counts.add_tasks(tasks)
        super().add_tasks(tasks)

    def _masks_by_stage(self, tasks: Sequence[Task]) -> list[np.ndarray]:
        """For each stage, which of the tasks are in its categories. The stage's own reward checks those."""
        import numpy as np

        masks = []
        for name, stage in self.stages:
            wanted = set(stage.categories or ())
            masks.append(np.array([not wanted or str(task.category) in wanted for task in tasks], dtype=bool))
            if name in self._rewards and masks[-1].any():
                self._rewards[name].check(list(itertools.compress(tasks, masks[-1])))
        return masks

    def adjust(self, plan: StepPlan) -> StepPlan:
        name, stage = self.stages[self._number]
        return replace(
            plan,
            samples=stage.samples or plan.samples,
            decoding=replace(plan.decoding, max_tokens=math.ceil(stage.length * plan.decoding.max_tokens)),
            sampler=plan.sampler.scored_by(self._rewards[name]) if name in self._rewards else plan.sampler,
        )

    def draw(self, count: int) -> list[Task]:
        return [self.tasks[index] for index in self.epochs.take(count, self._allowed)]

    def step_metrics(self) -> Mapping[str, float]:
        return {"curriculum/stage": self._number + 1}

    def observe(self, groups: Sequence[Group], advantages: Advantages) -> None:
        self._counts.record(groups)
        attempts = [solved for group in groups for solved in group.attempts]
        self._steps += 1
        self._scores = [*self._scores, *([fmean(attempts)] if attempts else [])][-self.window :]
        _, stage = self.stages[self._number]
        has_scored = stage.score and len(self._scores) == self.window and fmean(self._scores) >= stage.score
        if self._number + 1 < len(self.stages) and (has_scored or self._steps == stage.steps):
            self._enter(self._number + 1)

    def close(self) -> None:
        for reward in self._rewards.values():
            reward.close()

    def _enter(self, number: int) -> None:
        (name, stage), chosen = self.stages[number], self._chosen[number]
        self._number, self._steps, self._scores = number, 0, []
        self._allowed = (
            chosen if stage.max_pass_rate is None else chosen & (self._counts.rates() <= stage.max_pass_rate)
        )
        if not self._allowed.any():
            notice(f"Every task is above the max_pass_rate of the stage {name}, so it takes them all.")
            self._allowed = chosen

    def state_dict(self) -> dict[str, Any]:
        import torch

        rewards = {name: each.state_dict() for name, each in self._rewards.items() if isinstance(each, Stateful)}
        own = {"stage": (self._number, self._steps, self._scores), "open": torch.from_numpy(self._allowed)}
        return super().state_dict() | self._counts.state_dict() | own | {"rewards": rewards}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._counts.load_state_dict(state)
        (self._number, self._steps, self._scores), self._allowed = state["stage"], state["open"].numpy()
        for name, reward in self._rewards.items():
            if isinstance(reward, Stateful):
                reward.load_state_dict(state["rewards"][name])
