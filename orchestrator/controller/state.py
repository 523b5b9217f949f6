"""All that changes in the controller while a run goes on. A checkpoint holds it, beside the trainer's tensors."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from components.algorithm import Algorithm
from components.curricula.base import Curriculum
from components.guidance.base import Guidance
from components.models.run_context import TrainsModels
from components.rewards.scoring.scorer import Scorer
from components.rollouts.base import RolloutStrategy
from components.selection import Selection
from components.types import Group, Stateful, Task
from components.utils.seeds import derive_seed
from orchestrator.config.job import MAIN, Job
from orchestrator.controller.metrics import Metrics, UpdateResult
from orchestrator.controller.reference_cache import ReferenceCache
from orchestrator.controller.task_pool import TaskPool
from orchestrator.trainer.losses import LossCall
from orchestrator.trainer.samples import TrainingSample

Snapshot = dict[str, dict[str, Any]]
"""A copy of the `state_dict` of each component that has one, by its config key."""

_SCORING = ("algo.", "reward", "verifier", "watch")


@dataclass(frozen=True)
class Method:
    """The live components that a job's config has chosen."""

    algorithms: Mapping[str, Algorithm]
    curriculum: Curriculum
    guidance: Guidance
    rollout: RolloutStrategy
    selection: Selection
    scorer: Scorer
    tasks: TaskPool
    reference_cache: ReferenceCache
    algorithm_slots: Mapping[str, object]
    model_trainers: Sequence[TrainsModels]
    """The components that are asked for further batches once a step."""

    @classmethod
    def started(cls, job: Job, scorer: Scorer, tasks: TaskPool, reference_cache: ReferenceCache) -> "Method":
        """With every component told of the training tasks, and of any that are added later."""
        chosen = job.algorithms, job.curriculum, job.guidance, job.rollout, job.selection
        trainers = [each for each in job.components() if isinstance(each, TrainsModels)]
        method = cls(*chosen, scorer, tasks, reference_cache, job.algorithm_slots, trainers)
        first: Sequence[Task] = tasks.original
        job.curriculum.start(first, derive_seed(job.seed, "curriculum"))
        for component in (job.guidance, job.rollout, *job.selection.slots().values()):
            component.start(first)
        tasks.listeners += [component.add_tasks for component in method.samplers]
        return method

    @property
    def algo(self) -> Algorithm:
        return self.algorithms[MAIN]

    @property
    def samplers(self) -> list[Any]:
        """The components that have a say in what is sampled and kept. Each has `step_metrics` and `add_tasks`."""
        return [self.curriculum, self.rollout, self.guidance, *self.selection.slots().values()]

    def snapshot(self, *prefixes: str) -> Snapshot:
        """Of all components, or of those whose key begins with one of the prefixes."""
        return {name: copy.deepcopy(each.state_dict()) for name, each in self._stateful(*prefixes).items()}

    def restore(self, snapshot: Snapshot, *prefixes: str) -> None:
        for name, component in self._stateful(*prefixes).items():
            component.load_state_dict(copy.deepcopy(snapshot[name]))

    def undo_evaluation(self, snapshot: Snapshot) -> None:
        """An evaluation may have changed a reward's or an estimator's state, and training must not feel that."""
        self.restore(snapshot, *_SCORING)

    def _stateful(self, *prefixes: str) -> dict[str, Stateful]:
        """The tasks come first, since the other components' states may refer to added ones."""
        named: dict[str, object] = {"tasks": self.tasks, "curriculum": self.curriculum, "guidance": self.guidance}
        named |= {"rollout": self.rollout, **{f"algo.{name}": slot for name, slot in self.algorithm_slots.items()}}
        named |= {**self.scorer.rewards, **self.selection.slots(), "reference": self.reference_cache}
        chosen = {name: each for name, each in named.items() if name.startswith(prefixes or "")}
        return {name: each for name, each in chosen.items() if isinstance(each, Stateful)}


@dataclass(frozen=True)
class Part:
    """The samples of an optimiser step that share a loss."""

    call: LossCall
    samples: Sequence[TrainingSample]
    only_for_metrics: Sequence[TrainingSample]
    """They have no gradient, but the loss reports metrics of them."""
    episodes: int
    tokens: int
    """Like `episodes`, with those that are skipped."""


Update = Sequence[Part]
"""One optimiser step."""


@dataclass(frozen=True)
class UnfinishedStep:
    """A step whose rollouts are over, and whose optimiser steps are not."""

    step: int
    groups: list[Group]
    """All that was sampled."""
    metrics: Metrics
    lr_factor: float
    updates: Sequence[Update]
    """Those that are still to be taken."""
    states: Snapshot
    results: Sequence[UpdateResult] = ()
    """Of those that have been taken."""
    rollouts: str = ""
    """Its lines of `rollouts.jsonl`."""
    proposals: str = ""
    """Its lines of `tasks.jsonl`."""


@dataclass
class CompletedStep:
    step: int
    metrics: Metrics
    """Its line of `metrics.jsonl`, which callbacks and an evaluation add to."""
    states: Snapshot
    groups: list[Group] = field(default_factory=list)
    rollouts: str = ""
    proposals: str = ""

    @property
    def total_tokens(self) -> float:
        """How many tokens the run has generated so far."""
        return self.metrics.get("tokens/total") or 0


@dataclass
class RunState:
    """The weights are those of `completed`, or of `unfinished` once that has taken an optimiser step."""

    completed: CompletedStep
    start_weights: Tensor
    """A sample of the weights before step 1, to tell at the end how many have moved."""
    unfinished: UnfinishedStep | None = None
    streaks: dict[str, int] = field(default_factory=dict)
    """For each fault of the health checks, how many steps in a row have had it."""
    callbacks: Snapshot = field(default_factory=dict)
    """Each callback's `state_dict`, by its `state_key`."""
    evaluated: dict[str, int] = field(default_factory=dict)
    """For each split, the last step whose evaluation the callbacks have seen."""
    ended_early: tuple[int, str] | None = None
    """If a callback has ended the run: the `steps` that it was meant to take, and the reason."""
