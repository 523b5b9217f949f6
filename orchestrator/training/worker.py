"""One rank's process: does what a prepared run folder asks for, and records how it ended."""

import dataclasses
import importlib
import json
import sys
from collections.abc import Sequence
from contextlib import closing, nullcontext, suppress
from pathlib import Path

from components.data.base import Splits
from components.data.refused import without_refused
from components.errors import BatonError, DataError, RunError
from components.rewards.scoring.scorer import Scorer
from components.types import Task
from components.utils.processes import die_with_parent
from orchestrator.config.job import Job, check
from orchestrator.config.targets import allow_imports_from
from orchestrator.exits import run_plainly
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.legacy_data import with_legacy_data_options
from orchestrator.runs.provenance import check_inputs, record_code, record_tasks
from orchestrator.runs.secrets import Secrets, masked_output
from orchestrator.training.place import Place
from orchestrator.training.stop import Stop, Stopped

STOPPED_EXIT_CODE = 130
_PROGRAMS = {"train": "orchestrator.training.train", "eval": "orchestrator.training.eval_only"}


def work(folder: RunFolder, place: Place = Place()) -> int:  # noqa: B008
    """Returns the exit code: 0 if the run finished, `STOPPED_EXIT_CODE` if it was asked to stop. A failure raises."""
    leads, stop = place.rank == 0, Stop(folder)
    with stop.listening(), folder.hold() if leads else nullcontext():
        if leads:
            folder.set_status(Status.RUNNING)
        try:
            _run(folder, place, stop)
        except Stopped:
            status, reason = stop.outcome()
            if leads:
                folder.set_status(status, reason)
            if leads and status == Status.FAILED:
                raise RunError(reason) from None
            return STOPPED_EXIT_CODE
        except Exception as error:
            _hide_secrets(error, folder)
            if place.size > 1 and not isinstance(error, BatonError) and folder.stop_request():
                if leads:  # A rank that was still loading has left at once, and its connection has broken.
                    folder.set_status(*stop.outcome())
                return STOPPED_EXIT_CODE
            # When one rank fails the others lose their connection to it, which is not the reason.
            if not leads and not folder.is_held():
                return 1
            if folder.record()["status"] == Status.FAILED:
                return 1
            with suppress(OSError):
                reason = str(error) if isinstance(error, BatonError) else f"{type(error).__name__}: {error}"
                folder.set_status(Status.FAILED, reason)
            raise
        if leads:
            folder.set_status(Status.FINISHED)
    return 0


def _hide_secrets(error: BaseException | None, folder: RunFolder) -> None:
    """A client's error may repeat its key, and the error goes into `run.json` and the log."""
    with suppress(RunError):
        secrets, seen = Secrets(folder.config()), set()
        while error and id(error) not in seen:
            seen.add(id(error))
            error.args = tuple(secrets.hide(each) if isinstance(each, str) else each for each in error.args)
            error = error.__cause__ or error.__context__


def _run(folder: RunFolder, place: Place, stop: Stop) -> None:
    record = folder.record()
    allow_imports_from(Path(record["working_dir"]))
    config = with_legacy_data_options(folder.config(), record)
    job = check(config)
    check_inputs(folder, config)
    with masked_output(config), closing(job.scorer()) as scorer:
        with stop.interruptible():
            loaded = job.data.load()  # Before torch, so that a bad row is heard of at once.
            splits = _checked_data(job, loaded, scorer, record["kind"])
            if place.rank == 0:
                record_code(folder, config)
                record_tasks(folder, loaded)
            program = importlib.import_module(_PROGRAMS[record["kind"]])
        job.engine.check_installed()
        from components.models.loading import reads_images

        for_vllm = job.hardware.gpus() > 0 and not reads_images(job.model)
        job = dataclasses.replace(job, engine=job.engine.chosen(gpu=for_vllm))
        program.run(job, splits, scorer, folder, place, stop)


def _checked_data(job: Job, splits: Splits, scorer: Scorer, kind: str) -> Splits:
    if kind == "train" and not splits.train:
        raise DataError(f"{job.data.describe()} has no training tasks. Use it with the `eval` command.")
    if kind == "train" and job.eval.test and not splits.test:
        raise DataError(f"eval.test=true, but {job.data.describe()} has no test tasks. Give it some, or turn that off.")

    def check_tasks(tasks: Sequence[Task]) -> None:
        if kind == "train":
            job.rollout.check(tasks)
        job.env.check(tasks)
        scorer.check(tasks)

    job.env.copy()  # So that one which cannot be copied is heard of before the model loads.
    return without_refused(job.data, splits, check_tasks)


if __name__ == "__main__":
    die_with_parent(started_by_main_thread=True)
    sys.exit(run_plainly(lambda: work(RunFolder(Path(sys.argv[1])), Place(**json.loads(sys.argv[2])))))
