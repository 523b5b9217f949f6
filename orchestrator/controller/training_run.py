"""A training run in the controller, from a prepared run folder to the exported model."""

import functools
import itertools
import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from rich.filesize import decimal

from components.data.base import Splits
from components.data.held_out import HeldOut
from components.errors import RunError
from components.rewards.scoring import startup_check
from components.rewards.scoring.scorer import Scorer
from components.types import Task
from components.types.needs import Need
from orchestrator.config.callbacks import check_monitored_metrics
from orchestrator.config.job import Job
from orchestrator.console import near, warn
from orchestrator.controller import lightning_module, memory
from orchestrator.controller.between_steps import BetweenSteps
from orchestrator.controller.display import Display
from orchestrator.controller.engine_check import check_engine
from orchestrator.controller.loggers.feed import feeding_loggers
from orchestrator.controller.loop import Controller
from orchestrator.controller.runtime import Runtime, started
from orchestrator.controller.savable import require_savable
from orchestrator.controller.saving import Saver
from orchestrator.controller.state import CompletedStep, Method, RunState
from orchestrator.controller.summary import reward_check_words, training_summary
from orchestrator.controller.task_pool import TaskPool
from orchestrator.planning.save_time import save_seconds, warning_seconds
from orchestrator.runs.attempts import NO_ROOM
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.export import export
from orchestrator.runs.folder import SET_PREFIX, RunFolder
from orchestrator.runs.lineage import own_start_model
from orchestrator.runs.provenance import record_data
from orchestrator.runs.role_export import export_role, trained_roles
from orchestrator.stopping.stop import Stop, Stopped
from orchestrator.trainer.devices import claim_device
from orchestrator.trainer.layout import RankLayout
from orchestrator.trainer.ranks import Ranks
from orchestrator.trainer.setup import Setup

_FROM_THE_START = (Need.REFERENCE, Need.START, Need.START_SAMPLES)


def run(job: Job, splits: Splits, scorer: Scorer, folder: RunFolder, layout: RankLayout, stop: Stop) -> str:
    """Returns why the run has ended before its last step, if it has. Raises `Stopped` once its work is saved."""
    check_monitored_metrics(job, splits.validation)
    device, display = claim_device(job.hardware, layout), Display(job.steps)
    checkpoints = Checkpoints(folder)
    checkpoints.create(job.checkpoint.dir)
    checkpoint = checkpoints.recover()
    # With any of these, a resume needs the starting model again.
    if job.model.lora.rank or any(map(job.needs, _FROM_THE_START)) or job.algo.has_critic or job.models:
        job = replace(job, model=replace(job.model, path=own_start_model(folder, job.model.path)))
    with display.notices():
        estimate = memory.estimate(job, splits, layout, device, "train")
        setup = training_setup(job, splits, checkpoint)
        if estimate and estimate.engine != job.engine:
            setup = replace(setup, engine=estimate.engine)
        job = setup.applied_to(job)
        with (
            Ranks.joined(layout, device, stop, sharded=job.hardware.is_sharded(layout.size)) as ranks,
            assembled(job, setup, splits, scorer, ranks, folder) as (controller, saver),
        ):
            runtime, start = controller.runtime, controller.state.completed.step
            evaluated = {name: getattr(runtime.splits, name)[: job.eval.problems] for name in ("validation", "test")}
            evaluated |= {SET_PREFIX + name: tasks for name, tasks in runtime.splits.sets.items()}
            record_data(folder, runtime.splits.train, evaluated, templated=job.data.templated)
            check_engine(job, setup, runtime, start)
            disk = saver.disk_need(evaluates=job.eval.every > 0)
            _check_disk(disk, display)
            _check_time_to_save(job, disk[0], layout, folder, display)
            between_steps = BetweenSteps(job, controller, saver, folder, display)
            _move_earlier_result(folder, display)
            display.say(training_summary(job, runtime, folder, start, disk, estimate))
            if not checkpoint and job.guard.check_reward and job.scores_responses:
                _check_reward(controller, folder, display)
            with (
                feeding_loggers(job.logger, folder, stop) as feeds,
                display.shown(),
                _saving_at_any_end(between_steps, stop),
            ):
                lightning_module.fit(job, controller, between_steps, folder, feeds)
            last = between_steps.finish()
            ended_early = controller.state.ended_early if controller.progress < 1 else None
    shutil.rmtree(folder.roles_dir, ignore_errors=True)  # An attempt may have been killed between two of these exports.
    for name in trained_roles(last):
        export_role(last, name, folder.roles_dir / name)
    export(last, folder.model_dir, merge=True, trusted=job.model.trust_remote_code, link=True)
    return ended_early[1] if ended_early else ""


def training_setup(job: Job, splits: Splits, checkpoint: Path | None = None) -> Setup:
    generates = job.rollout.samples or job.evaluates_by_generating([*splits.validation, *splits.test])
    generates = generates or bool(splits.sets)
    saved = str(checkpoint.absolute()) if checkpoint else None
    return Setup(
        trains=True, generates=generates, model_path=job.model.path, checkpoint=saved, has_images=splits.has_images
    )


@contextmanager
def assembled(
    job: Job, setup: Setup, splits: Splits, scorer: Scorer, ranks: Ranks, folder: RunFolder
) -> Iterator[tuple[Controller, Saver]]:
    """The controller and the trainer, ready for the first step or for that after the setup's checkpoint."""
    with started(job, setup, splits, scorer, ranks) as runtime, closing(job.curriculum):
        check = functools.partial(job.check_tasks, scorer=runtime.sampler.scorer, trains=True)
        held_out = HeldOut(runtime.splits, job.data.templated)
        tasks = TaskPool(runtime.splits.train, held_out, check, functools.partial(_fit, runtime))
        with ranks.stop.interruptible():
            method = Method.started(job, scorer, tasks, runtime.forward_passes.reference_cache)
            require_savable(states := method.snapshot())  # Before step 1, when nothing has been spent yet.
        saver = Saver(folder, job.checkpoint, runtime.trainer, method)
        if setup.checkpoint:
            state = saver.restore(Path(setup.checkpoint))
        else:
            weights = runtime.trainer.sample_weights()[0]
            assert weights is not None
            state = RunState(CompletedStep(0, {"tokens/total": 0}, states), weights)
        yield Controller(job.settings, method, runtime, state), saver


@contextmanager
def _saving_at_any_end(between_steps: BetweenSteps, stop: Stop) -> Iterator[None]:
    try:
        with stop.rescuing(lambda: between_steps.save_after(None)):
            yield
    except Stopped as stopped:
        between_steps.save_after(stopped)
        raise
    except BaseException as error:
        try:
            between_steps.save_after(error)
        except Exception as second:  # The first error is the one to mend.
            if str(second) != str(error):
                warn(f"The steps since the last checkpoint could not be saved: {second}")
        raise


def _fit(runtime: Runtime, added: Sequence[Task]) -> Sequence[bool]:
    """Whether the model has room for each of the tasks that are added during the run."""
    builder = runtime.sampler.loop.builder
    return runtime.given.fit(added) if runtime.given else builder.text.fit(added, builder.longest_prompt)


def _check_reward(controller: Controller, folder: RunFolder, display: Display) -> None:
    settings, runtime = controller.settings, controller.runtime
    count, longest, sampler = settings.guard.check_reward, settings.sampling.max_tokens, runtime.sampler
    with runtime.trainer.ranks.stop.interruptible():
        earned = startup_check.earnings(sampler.scorer.reward, sampler, runtime.splits.train, count, longest)
    controller.method.undo_evaluation(controller.state.completed.states)
    runtime.stopwatch.take()
    folder.update(reward_check=earned)
    display.say(reward_check_words(earned))


def _move_earlier_result(folder: RunFolder, display: Display) -> None:
    """For a finished run that goes on. The user may have added to its result."""
    if folder.model_dir.exists():
        earlier = (folder.path / f"model_earlier_{number}" for number in itertools.count(1))
        moved = folder.model_dir.rename(next(path for path in earlier if not path.exists()))
        if folder.roles_dir.exists():
            folder.roles_dir.rename(moved.with_name(moved.name.replace("model", "models")))
        display.say(f"The earlier result is now in {near(moved)}.")


def _check_disk(need: tuple[int, int, int], display: Display) -> None:
    one, most, room = need
    advice = "Make room, lower checkpoint.keep_last, or start the run with checkpoint.dir on another disk."
    if room < one:
        raise RunError(f"With {decimal(room)} free, {NO_ROOM} of {decimal(one)}. {advice}")
    if room < most:
        display.warn(f"Checkpoints will take up to {decimal(most)}, and only {decimal(room)} is free. {advice}")


def _check_time_to_save(job: Job, size: int, layout: RankLayout, folder: RunFolder, display: Display) -> None:
    record = folder.record()
    saving = save_seconds(size, job.hardware, layout.local_size, layout.size // layout.local_size)
    if record.get("job_name") and record.get("time_to_save", math.inf) < 2 * saving:
        display.warn(
            f"A checkpoint of {decimal(size)} may take {saving:.0f} s to write, and this job is warned only "
            f"{record['time_to_save']} s before its time limit. Resume with hardware.time_to_save="
            f"{warning_seconds(saving)}, or the steps since its last checkpoint may be lost there."
        )
