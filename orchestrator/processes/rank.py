"""One rank's process: it does what a prepared run folder asks for, and records how that ended.

Rank 0 is the controller, and the other ranks serve it.
"""

import dataclasses
import functools
import json
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NoReturn

from components.data.base import Splits
from components.data.refused import without_refused
from components.errors import BatonError, DataError, RunError
from components.rewards.scoring.scorer import Scorer
from components.utils.imports import import_heavy
from components.utils.processes import die_with_parent
from orchestrator.config import live_objects
from orchestrator.config.job import Job, check
from orchestrator.config.targets import allow_imports_from
from orchestrator.exits import run_plainly
from orchestrator.printable import printable
from orchestrator.runs.folder import ACTIVE, RunFolder, Status
from orchestrator.runs.legacy_data import with_legacy_data_options
from orchestrator.runs.provenance import check_inputs, record_code, record_tasks
from orchestrator.runs.secrets import Secrets, masked_output
from orchestrator.stopping.stop import STOPPED_EXIT_CODE, Stop, Stopped
from orchestrator.trainer.layout import ONE_PROCESS, RankLayout

_PROGRAMS = {"train": "orchestrator.controller.training_run", "eval": "orchestrator.controller.eval_run"}


def work(
    folder: RunFolder, layout: RankLayout = ONE_PROCESS, lost_rank: Callable[[], str | None] = lambda: None
) -> int:
    """Returns the exit code: 0 if the run finished, `STOPPED_EXIT_CODE` if it was asked to stop. A failure raises.

    `lost_rank` says how another rank was killed, if the caller has started them and one was.
    """
    os.environ["LOCAL_WORLD_SIZE"] = str(layout.local_size)
    stop = Stop(folder)
    with stop.listening():
        if layout.rank:
            return _serve(folder, layout, stop)
        with folder.hold(), stop.rescuing(lambda: folder.set_status(*stop.outcome())):
            folder.set_status(Status.RUNNING)
            try:
                folder.set_status(Status.FINISHED, _control(folder, layout, stop))
            except Stopped as stopped:
                return _record_stop(folder, stop, stopped)
            except BaseException as error:
                if layout.size > 1 and (_is_lost_connection(error) or _is_part_of_a_stop(error, folder)):
                    return _record_lost_rank(folder, stop, error, lost_rank())
                _fail(folder, error)
    return 0


def _control(folder: RunFolder, layout: RankLayout, stop: Stop) -> str:
    config, kind = _config(folder), folder.record()["kind"]
    job = check(config)
    check_inputs(folder, config)
    with masked_output(config), closing(job.scorer()) as scorer:
        with stop.interruptible():
            loaded = job.data.load_limited()  # Before torch, so that a bad row is heard of at once.
            splits = _checked_data(job, loaded, scorer, kind)
        record_code(folder, config)
        record_tasks(folder, loaded)
        program = import_heavy(_PROGRAMS[kind])  # An import that a stop breaks off would stay broken.
        reason: str = program.run(_with_engine_chosen(job, splits), splits, scorer, folder, layout, stop)
    return reason


def _serve(folder: RunFolder, layout: RankLayout, stop: Stop) -> int:
    def fail_at_once(error: BaseException) -> None:
        code = 1
        try:
            code = run_plainly(lambda: _leave(folder, error))
        except Exception:
            print(printable(traceback.format_exc()), file=sys.stderr, flush=True)
        finally:
            os._exit(code)

    try:
        config = _config(folder)
        with live_objects.placeholders():
            job = check(config)
        worker = import_heavy("orchestrator.trainer.worker")
        with masked_output(config):
            job.engine.check_installed()
            worker.run(job, layout, stop, fail_at_once)
    except BaseException as error:
        return _leave(folder, error)
    return 0


def _leave(folder: RunFolder, error: BaseException) -> int:
    """End a rank above 0 after an error. When one rank fails the others lose their connections, which is no reason."""
    if _is_part_of_a_stop(error, folder):
        return STOPPED_EXIT_CODE
    if isinstance(error, Stopped) or folder.record()["status"] not in ACTIVE:
        return 1
    if not _is_lost_connection(error):
        _fail(folder, error)
    print(printable(f"A rank has left the run: {error}"), file=sys.stderr, flush=True)  # It may be NCCL's own error.
    return 1


def _config(folder: RunFolder) -> dict[str, object]:
    record = folder.record()
    allow_imports_from(Path(record["working_dir"]))
    return dict(with_legacy_data_options(folder.config(), record))


def _with_engine_chosen(job: Job, splits: Splits) -> Job:
    job.engine.check_installed()
    return job.with_engine_chosen(has_gpu=job.hardware.gpus() > 0, has_images=splits.has_images)


def _checked_data(job: Job, splits: Splits, scorer: Scorer, kind: str) -> Splits:
    if kind == "train" and not splits.train:
        raise DataError(f"{job.data.describe()} has no training tasks. Use it with the `eval` command.")
    if kind == "train" and job.eval.test and not splits.test:
        raise DataError(f"eval.test=true, but {job.data.describe()} has no test tasks. Give it some, or turn that off.")
    job.env.copy()  # So that one which cannot be copied is heard of before the model loads.
    splits = without_refused(
        job.data, splits, functools.partial(job.check_tasks, scorer=scorer, trains=kind == "train")
    )
    is_usable = functools.partial(job.check_tasks, scorer=scorer, trains=False)
    return dataclasses.replace(splits, sets={name: each.tasks(name, is_usable) for name, each in job.eval.sets.items()})


def _record_stop(folder: RunFolder, stop: Stop, stopped: Stopped) -> int:
    status, reason = stop.outcome()
    folder.set_status(status, reason)
    if status != Status.FAILED:
        return STOPPED_EXIT_CODE
    first: BaseException = stopped
    while isinstance(first.__context__, Stopped):
        first = first.__context__
    if frames := [each for each in traceback.extract_tb(first.__traceback__) if not _is_ours(each.filename)]:
        print(
            printable(f"The run was waiting for this code:\n{''.join(traceback.format_list(frames[-8:]))}"),
            file=sys.stderr,
        )
    raise RunError(reason) from None


def _record_lost_rank(folder: RunFolder, stop: Stop, error: BaseException, killed: str | None) -> int:
    if (record := folder.record())["status"] == Status.FAILED:  # That rank has said why, with its traceback.
        return 1
    if folder.stop_request():  # A rank that was still loading has left at once.
        return _record_stop(folder, stop, Stopped())
    if killed:  # As when a run's only process is killed: a driver goes on with it.
        folder.set_status(Status.STOPPED, killed)
        raise RunError(f"The run has stopped, since {killed}. Resume it, with a lower batch.max_tokens if need be.")
    with suppress(OSError):
        folder.set_status(Status.FAILED, reason := f"The connection to another rank was lost: {error}")
    raise ConnectionError(reason) if record.get("job_name") else RunError(reason)


def _fail(folder: RunFolder, error: BaseException) -> NoReturn:
    """Record the error as the run's end, and raise it."""
    _hide_secrets(error, folder)
    if not isinstance(error, Exception):  # As from `sys.exit`, which would end the process with a code of its choice.
        print(printable("".join(traceback.format_exception(error))), end="", file=sys.stderr)
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause, error = error, RunError(f"{error!r} was raised in {place.filename}, line {place.lineno}.")
        error.__cause__ = cause
    with suppress(OSError):
        reason = str(error) if isinstance(error, BatonError) else f"{type(error).__name__}: {error}"
        folder.set_status(Status.FAILED, reason)
    raise error


def _is_lost_connection(error: BaseException) -> bool:
    """Gloo raises a plain `RuntimeError`, which names its own source file."""
    return isinstance(error, RuntimeError) and ("gloo" in str(error) or type(error).__name__.startswith("Dist"))


def _is_part_of_a_stop(error: BaseException, folder: RunFolder) -> bool:
    """A signal to a whole job also ends the processes of engines and tools, and their clients then raise."""
    return not isinstance(error, BatonError) and folder.stop_request() is not None


def _is_ours(file: str) -> bool:
    return any(part in Path(file).parts for part in ("orchestrator", "components", "lightning", "contextlib.py"))


def _hide_secrets(error: BaseException | None, folder: RunFolder) -> None:
    """A client's error may repeat its key, and the error goes into `run.json` and the log."""
    with suppress(RunError):
        secrets, seen = Secrets(folder.config()), set()
        while error and id(error) not in seen:
            seen.add(id(error))
            error.args = tuple(secrets.hide(each) if isinstance(each, str) else each for each in error.args)
            if notes := getattr(error, "__notes__", None):
                error.__notes__ = list(map(secrets.hide, notes))
            error = error.__cause__ or error.__context__


if __name__ == "__main__":
    die_with_parent(started_by_main_thread=sys.argv[3] == "main")
    sys.exit(run_plainly(lambda: work(RunFolder(Path(sys.argv[1])), RankLayout(**json.loads(sys.argv[2])))))
