"""Supervised steps on worked solutions, between the steps of RL."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from components.guidance.base import Guidance
from components.guidance.solutions import demonstrations, never_solved, require_solutions
from components.losses.aggregation import TokenMean
from components.losses.imitation import Imitation
from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan
from components.types import AuxiliaryBatch, Group, Task
from components.utils.bounds import NonNegative, Positive, PositiveInt
from components.utils.seeds import derive_seed


class InterleavedSft(Guidance):
    """Collects the tasks whose group had no success, and takes a supervised step on their solutions.

    That happens whenever there are `size` of them, or else batch.prompts. The loss is -log p - entropy × H.
    """

    aggregation = TokenMean()

    def __init__(self, size: PositiveInt | None = None, entropy: NonNegative = 0.001) -> None:
        self.size, self.loss = size, Imitation(entropy=entropy)
        self._waiting: list[str] = []
        self._tasks: dict[str, Task] = {}
        self._this_step: list[AuxiliaryBatch] = []

    def start(self, tasks: Sequence[Task]) -> None:
        require_solutions(tasks)
        self.add_tasks(tasks)

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        self._tasks |= {task.id: task for task in tasks if task.solution}

    def adjust(self, plan: StepPlan) -> StepPlan:
        self._size, self._this_step = self.size or plan.prompts, []
        return plan

    def roll_out(self, rollout: RolloutStrategy, plan: StepPlan) -> Rollouts:
        rollouts = rollout.roll_out(plan)
        groups = rollouts.groups
        self._waiting += [group.task.id for group in groups if never_solved(group) and group.task.id in self._tasks]
        batches = []
        while len(self._waiting) >= self._size:
            due, self._waiting = self._waiting[: self._size], self._waiting[self._size :]
            batches.append(_supervised_batch([self._tasks[task_id] for task_id in due], plan))
        self._this_step += batches
        return replace(rollouts, auxiliary=[*rollouts.auxiliary, *batches])

    def step_metrics(self) -> Mapping[str, float]:
        if not self._this_step:
            return {}
        return {"train/demonstrations": sum(len(batch.groups) for batch in self._this_step)}

    def state_dict(self) -> dict[str, Any]:
        return {"waiting": self._waiting}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._waiting = state["waiting"]


class AdaptiveSftRl(Guidance):
    """After `warmup` supervised steps, a step is supervised with the probability g / (g + gamma g0), and else is RL.

    g is the gradient norm of the latest supervised step, and g0 that of the last step of the warm-up.
    """

    aggregation = TokenMean()
    loss = Imitation()

    def __init__(self, warmup: PositiveInt = 10, gamma: Positive = 1.0) -> None:
        self.warmup, self.gamma = warmup, gamma
        self._first = self._latest = 0.0
        self._supervised = self._warming = False
        self._chance, self._prompts = 1.0, 0

    def start(self, tasks: Sequence[Task]) -> None:
        require_solutions(tasks)

    def adjust(self, plan: StepPlan) -> StepPlan:
        # A critic's own warm-up leaves the policy without a gradient, so this one lasts until it has had one.
        self._warming = plan.step <= self.warmup or not self._first
        self._chance = 1.0 if self._warming else self._latest / (self._latest + self.gamma * self._first)
        self._supervised = random.Random(derive_seed(plan.seed, "supervised")).random() < self._chance
        self._prompts = plan.prompts
        return replace(plan, prompts=0) if self._supervised else plan

    def roll_out(self, rollout: RolloutStrategy, plan: StepPlan) -> Rollouts:
        if not self._supervised:
            return rollout.roll_out(plan)
        batch = _supervised_batch(plan.draw(self._prompts), plan)
        return Rollouts([], auxiliary=[batch], metrics={"train/demonstrations": len(batch.groups)})

    def step_metrics(self) -> Mapping[str, float]:
        return {"guidance/supervised_chance": self._chance}

    def observe(self, metrics: Mapping[str, float]) -> None:
        if self._supervised and 0 < (norm := metrics.get("optim/grad_norm", 0)) < math.inf:
            self._first, self._latest = norm if self._warming else self._first, norm

    def state_dict(self) -> dict[str, Any]:
        return {"norms": (self._first, self._latest)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._first, self._latest = state["norms"]


def _supervised_batch(tasks: Sequence[Task], plan: StepPlan) -> AuxiliaryBatch:
    """The tasks' worked solutions as demonstrations, one in each group."""
    offers = [(task, [task.solution]) for task in tasks if task.solution]
    shown = [Group(own[0].task, own) for own in demonstrations(plan, offers, scored=False) if own]
    return AuxiliaryBatch(shown)
