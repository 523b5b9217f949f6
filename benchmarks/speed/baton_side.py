"""Baton as a user runs it, watched through a curriculum of the benchmark's own."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from components.advantages.base import Advantages
from components.curricula.uniform import Uniform
from components.types import Group, Task
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.launch import launch
from orchestrator.runs.folder import RunFolder

if TYPE_CHECKING:
    from orchestrator.controller.loop import Controller


class _Enough(Exception):
    """Ends a run between two steps, before its last checkpoint: TRL's side writes none either."""


class Watched(Uniform):
    """A step lasts from one draw of tasks to the next, so nothing that a run does is left out."""

    starts: ClassVar[list[float]] = []
    batches: ClassVar[list[tuple[Sequence[Group], Advantages]]] = []
    is_enough: ClassVar[Callable[[], bool]]

    def draw(self, count: int) -> list[Task]:
        Watched.starts.append(time.perf_counter())
        if Watched.is_enough():
            raise _Enough
        return super().draw(count)

    def observe(self, groups: Sequence[Group], advantages: Advantages) -> None:
        Watched.batches.append((groups, advantages))


def train(overrides: list[str], scratch: str, is_enough: Callable[[RunFolder], bool]) -> RunFolder:
    folder = RunFolder(Path(tempfile.mkdtemp(dir=scratch)))
    Watched.is_enough = lambda: is_enough(folder)
    with suppress(_Enough):
        launch(compose([*overrides, f"curriculum._target_={__name__}.Watched", "steps=1000"]), path=folder.path)
    return folder


@contextmanager
def controller_of(overrides: list[str]) -> Iterator[Controller]:
    """A run's controller before step 1, ready to generate and to update, to time one of the two alone."""
    from orchestrator.controller.training_run import assembled, training_setup
    from orchestrator.trainer.devices import claim_device
    from orchestrator.trainer.layout import RankLayout
    from orchestrator.trainer.ranks import Ranks

    job = check(compose(overrides).config)
    ranks, splits = Ranks.alone(claim_device(job.hardware, RankLayout())), job.data.load()
    setup, unused = training_setup(job, splits), RunFolder(Path("no folder"))
    with (
        closing(job.scorer()) as scorer,
        assembled(setup.applied_to(job), setup, splits, scorer, ranks, unused) as (controller, _),
    ):
        controller.runtime.sync_weights(0)
        yield controller


def sample(controller: Controller, seed: int) -> list[Group]:
    """Scored groups for the first tasks of the training data."""
    tasks = controller.runtime.splits.train
    plan = replace(controller.plan(1), seed=seed, draw=lambda count: list(tasks[:count]))
    return controller.method.rollout.roll_out(plan).groups


def update_seconds(controller: Controller, groups: Sequence[Group]) -> float:
    updater, stopwatch = controller.updater, controller.runtime.stopwatch
    with stopwatch.phase("update"):
        for update in updater.split(groups, updater.advantages(groups), auxiliary=(), step=1):
            updater.take(update, step=1, lr_scale=1.0)
    return stopwatch.take()["time/update"]
