"""From a composed config to a run that has ended."""

import signal
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from components.errors import RunError
from orchestrator.cluster import jobs
from orchestrator.cluster.scheduler import QueuedJob
from orchestrator.cluster.settings import Slurm
from orchestrator.cluster.time_to_save import with_time_to_save
from orchestrator.config.compose import Composed
from orchestrator.config.differences import differences
from orchestrator.config.inputs import refuse_new_code
from orchestrator.config.job import check
from orchestrator.config.preparing import Kind, as_it_began, new_folder, prepare
from orchestrator.console import console
from orchestrator.processes import torchrun
from orchestrator.processes.local import run_here
from orchestrator.runs import attempts
from orchestrator.runs.folder import OUTPUTS, OVER, RunFolder
from orchestrator.runs.own_code import changed_files, own_code
from orchestrator.runs.rollback import undo_if_refused
from orchestrator.runs.study_folder import DriverFiles
from orchestrator.runs.summary import final_summary
from orchestrator.stopping.stop import STOPPED_EXIT_CODE, Stop
from orchestrator.stopping.watchdog import reason_for
from orchestrator.sweeps.execute import (
    Workload,
    check_hardware,
    code_dir,
    execute,
    refuse_live_jobs,
    warn_of_local_locks,
)
from orchestrator.sweeps.search.base import FixedRuns, Search
from orchestrator.tracking import mirroring

_DRIVER_KEYS = ("run_dir", "hardware.detach", "hardware.driver*", "hardware.poll")
"""A job that is already in the queue depends on none of these."""


@dataclass(frozen=True)
class Ending:
    """How one attempt at a run has ended. The folder may say otherwise: a resume that added nothing is rolled back."""

    folder: RunFolder
    exit_code: int = 0
    reason: str = ""
    """Why it failed, or was asked to stop."""

    @property
    def has_failed(self) -> bool:
        return self.exit_code not in (0, STOPPED_EXIT_CODE)


def launch(composed: Composed, kind: Kind = "train", path: Path | None = None, *, new_code: bool = False) -> int:
    """Start or resume the run in `path`, or else in the config's `run_dir`. Returns the exit code."""
    return run_to_its_end(composed, kind, path, new_code=new_code).exit_code


def run_to_its_end(
    composed: Composed, kind: Kind, path: Path | None, *, new_code: bool, from_python: bool = False
) -> Ending:
    """As `launch`. With `from_python`, messages say what to call next and not what to type."""
    named = path or composed.config.get("run_dir")
    if isinstance(named, str):
        composed = as_it_began(RunFolder(Path(named)), composed)
    job = check(composed.config)
    job.check_for(kind)
    likely = RunFolder(Path(path or job.run_dir or OUTPUTS / "RUN").absolute())
    if isinstance(job.hardware, Slurm) and job.hardware.dry_run:
        jobs.print_script(likely.path, likely, with_time_to_save(job.hardware, composed.config, kind))
        return Ending(likely)
    if isinstance(job.hardware, Slurm):
        torchrun.refuse("hardware=slurm, which submits a job")
        with_time_to_save(job.hardware, composed.config, kind)  # It refuses a limit that is too short.
    check_hardware(job.hardware, likely.path)
    warn_of_local_locks(likely.path)
    folder = likely if named else RunFolder(new_folder(*name_words(composed, kind)))
    live = jobs.live_jobs(folder.path) if folder.exists() else {}
    if live and differences(folder.config(), composed.config, _DRIVER_KEYS):
        refuse_live_jobs(folder.path, live)
    if not live:
        code = own_code(composed.config, code_dir(folder.path, job.hardware, composed.working_dir, new_code=new_code))
        if folder.exists() and folder.has_results() and not new_code:
            changed = changed_files(folder.record().get("code", {}), code)
            refuse_new_code(folder.path, changed, from_python=from_python)
        if not prepare(folder, composed, kind, expected={"code": code}):
            torchrun.excuse(folder)
            if job.logger:
                from orchestrator.controller.loggers.feed import catch_up_loggers  # It imports torch, which is slow.

                with folder.hold():
                    catch_up_loggers(job.logger, folder, Stop())
            console().print(f"There is nothing left to do.{final_summary(folder, from_python=from_python)}")
            return Ending(folder)
        attempts.start_afresh(folder)
        DriverFiles(folder.path).job_file.unlink(missing_ok=True)  # It has ended, or belongs to the original of a copy.
    if isinstance(job.hardware, Slurm):

        def make_search(live: Mapping[str, QueuedJob]) -> Search:
            return FixedRuns([folder])

        working_dir = folder.record()["working_dir"]
        exit_code = execute(
            Workload(folder.path, job.hardware, [composed.config], working_dir, make_search, new_code=new_code)
        )
        status, reason = folder.status()
        if exit_code == STOPPED_EXIT_CODE and status not in OVER:  # The wait was interrupted, and the job may go on.
            reason = reason_for(signal.SIGINT)
        return Ending(folder, exit_code, reason)
    with folder.hold(name=".launch.lock"), mirroring(folder.path):
        if folder.config_as_stored() != composed.config | {"run_dir": None}:
            raise RunError(f"Another command started in {folder.path} at the same moment. Choose another run_dir.")
        try:
            exit_code = run_here(folder, job.hardware)
            request = folder.stop_request()  # It may have come too late to keep the run from finishing.
            reason = request[1] if request and not exit_code else folder.status()[1]
            if summary := final_summary(folder, from_python=from_python):
                console().print(summary)
        finally:
            with suppress(OSError):  # A full disk has been reported already.
                undo_if_refused(folder)
    return Ending(folder, exit_code, reason)


def name_words(composed: Composed, kind: Kind) -> list[str]:
    """The words that follow the time in a new folder's name."""
    choices = composed.choices
    if kind == "eval":
        return ["eval", choices.get("data", "")]
    return [choices.get("algo", ""), choices.get("reward", "")]
