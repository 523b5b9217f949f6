"""Baton as a user runs it, watched through a curriculum of the benchmark's own."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

from components.advantages.base import Advantages
from components.curricula.uniform import Uniform
from components.types import Group, Task
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.launch import launch
from orchestrator.runs.folder import RunFolder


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
def graph_of(overrides: list[str]) -> Iterator[Any]:
    """The parts of a run, ready to generate and to update, to time one of them alone."""
    from orchestrator.training.ranks import Ranks
    from orchestrator.training.train import assembled

    from orchestrator.stopping.stop import Stop
    from orchestrator.trainer.devices import claim_device
    from orchestrator.trainer.layout import RankLayout

    job = check(compose(overrides).config)
    device = claim_device(job.hardware, RankLayout())
    with closing(job.scorer()) as scorer, assembled(job, job.data.load(), scorer, Ranks(Stop(None)), device) as graph:
        graph.parts.engine.sync(graph.policy, version=0)
        yield graph


def sample(graph: Any, seed: int) -> list[Group]:
    from components.engines.base import Decoding
    from components.rollouts.base import StepPlan

    job, tasks = graph.job, graph.parts.splits.train
    decoding, batch = Decoding(job.sampling.max_tokens), job.batch
    plan = StepPlan(1, batch.prompts, batch.samples, decoding, seed, lambda n: tasks[:n], graph.parts.sampler)
    return list(job.rollout.roll_out(plan).groups)


def update_seconds(graph: Any, groups: Sequence[Group]) -> float:
    import torch

    with graph.parts.stopwatch.phase("update"):
        graph.updater.update(groups, graph.updater.advantages(groups), torch.Tensor.backward)
    return float(graph.parts.stopwatch.take()["time/update"])
