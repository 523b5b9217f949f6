"""One rank's training, from a prepared run folder to its last step."""

import dataclasses
import itertools
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import torch
from rich.filesize import decimal

from components.data.base import Splits
from components.errors import RunError
from components.rewards.scoring import startup_check as tricks
from components.rewards.scoring.scorer import Scorer
from components.types.needs import Need
from orchestrator.config.job import Job
from orchestrator.console import near
from orchestrator.planning.estimate import Estimate
from orchestrator.runs.attempts import NO_ROOM
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.export import export
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.lineage import own_start_model
from orchestrator.runs.provenance import record_data
from orchestrator.training import memory
from orchestrator.training.devices import LOADING_ADVICE, claim_device, out_of_memory_advice
from orchestrator.training.display import Display
from orchestrator.training.engine_check import check_engine
from orchestrator.training.graph import TrainingGraph
from orchestrator.training.guard import Stalled
from orchestrator.training.learners import Learners
from orchestrator.training.lightning_trainer import lightning_trainer
from orchestrator.training.parts import loaded
from orchestrator.training.place import Place
from orchestrator.training.ranks import Ranks
from orchestrator.training.recorder import Recorder
from orchestrator.training.saving import disk_need
from orchestrator.training.stop import Stop, Stopped
from orchestrator.training.summary import reward_check_words, training_summary
from orchestrator.training.updater import Updater

_FROM_THE_START = (Need.REFERENCE, Need.START, Need.START_SAMPLES)


def run(job: Job, splits: Splits, scorer: Scorer, folder: RunFolder, place: Place, stop: Stop) -> None:
    """Raises `Stopped` once the last completed step is saved."""
    device = claim_device(job.hardware, place)
    checkpoints = Checkpoints(folder)
    with Ranks.joined(place, device, stop, sharded=job.hardware.is_sharded(place.size)) as ranks:
        saved_step = ranks.from_leader(lambda: _last_saved_step(job, checkpoints))
        start, checkpoint = saved_step or 0, None if saved_step is None else checkpoints.path(saved_step).absolute()
        # With any of these, a resume needs the starting model again.
        if job.model.lora.rank or any(map(job.needs, _FROM_THE_START)) or job.algo.has_critic:
            path = ranks.from_leader(lambda: own_start_model(folder, job.model.path))
            job = dataclasses.replace(job, model=dataclasses.replace(job.model, path=path))
        display = Display(job.steps, quiet=not ranks.leads)
        with display.notices():
            job, estimate = memory.fitted(job, splits, place, device, "train")
        with display.notices(), assembled(job, splits, scorer, ranks, device, checkpoint) as graph:
            tasks = graph.parts.splits
            evaluated = {name: getattr(tasks, name)[: job.eval.problems] for name in ("validation", "test")}
            ranks.from_leader(lambda: record_data(folder, tasks.train, evaluated, templated=job.data.templated))
            graph.serving.sync(start)
            check_engine(job, graph.parts)
            ranks.from_leader(lambda: _check_disk(graph, checkpoints, display))
            recorder = Recorder(graph, folder, display, checkpoint)  # The first to change what a resumed run has.
            ranks.from_leader(lambda: _announce(graph, folder, display, estimate))
            if not start and job.guard.check_reward and job.scores_responses:
                _check_reward(graph, folder, display)
            with display.shown(), lightning_trainer(place, device, recorder) as trainer:
                try:
                    recorder.close_step()
                    if graph.progress < 1:
                        trainer.fit(graph, train_dataloaders=range(start + 1, job.steps + 1))
                except (Stopped, Stalled):
                    recorder.save()
                    ranks.gather(None)  # A rank that exits gives the others only a few more seconds.
                    raise
    if ranks.leads:
        export(
            checkpoints.path(graph.completed.step),
            folder.model_dir,
            merge=True,
            trusted=job.model.trust_remote_code,
            link=True,
        )


@contextmanager
def assembled(
    job: Job, splits: Splits, scorer: Scorer, ranks: Ranks, device: torch.device, checkpoint: Path | None = None
) -> Iterator[TrainingGraph]:
    """The graph on its device, with the checkpoint's weights if there is one."""
    job = job.corrected()
    saved = checkpoint / "model" if checkpoint else None
    generates = job.rollout.samples or job.evaluates_by_generating([*splits.validation, *splits.test])
    with loaded(job, splits, scorer, ranks, device, saved, generates=generates, trains=True) as parts:
        with out_of_memory_advice("loading the model", LOADING_ADVICE):
            learners = Learners(job, parts, resumed=checkpoint is not None)
        with closing(job.curriculum):
            graph = TrainingGraph(job, parts, Updater(job, learners, ranks, parts.sampler))
            with closing(graph.saving):
                yield graph


def _last_saved_step(job: Job, checkpoints: Checkpoints) -> int | None:
    checkpoints.create(job.checkpoint.dir)
    return checkpoints.recover()


def _check_reward(graph: TrainingGraph, folder: RunFolder, display: Display) -> None:
    job, parts = graph.job, graph.parts
    count, longest = job.guard.check_reward, job.sampling.max_tokens
    earned = tricks.earnings(parts.scorer.reward, parts.sampler, parts.splits.train, count, longest)
    graph.states.undo_evaluation(graph.completed.states)
    parts.stopwatch.take()
    parts.ranks.from_leader(lambda: folder.update(reward_check=earned))
    display.say(reward_check_words(earned))


def _announce(graph: TrainingGraph, folder: RunFolder, display: Display, estimate: Estimate | None) -> None:
    if folder.model_dir.exists():  # The result of a finished run that goes on. The user may have added to it.
        earlier = (folder.path / f"model_earlier_{number}" for number in itertools.count(1))
        moved = folder.model_dir.rename(next(path for path in earlier if not path.exists()))
        display.say(f"The earlier result is now in {near(moved)}.")
    disk = disk_need(graph, Checkpoints(folder))
    display.say(training_summary(graph.job, graph.parts, folder, graph.completed.step, disk, estimate))


def _check_disk(graph: TrainingGraph, checkpoints: Checkpoints, display: Display) -> None:
    one, most, room = disk_need(graph, checkpoints)
    advice = "Make room, lower checkpoint.keep_last, or start the run with checkpoint.dir on another disk."
    if room < one:
        raise RunError(f"With {decimal(room)} free, {NO_ROOM} of {decimal(one)}. {advice}")
    if room < most:
        display.warn(f"Checkpoints will take up to {decimal(most)}, and only {decimal(room)} is free. {advice}")
