"""From a composed config to a run that has ended."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from components.errors import RunError
from orchestrator.cluster import jobs
from orchestrator.cluster.scheduler import QueuedJob
from orchestrator.cluster.settings import Slurm
from orchestrator.config.compose import Composed
from orchestrator.config.differences import differences
from orchestrator.config.inputs import refuse_new_code
from orchestrator.config.job import check
from orchestrator.config.preparing import Kind, as_it_began, new_folder, prepare
from orchestrator.console import console
from orchestrator.processes import torchrun
from orchestrator.processes.local import run_here
from orchestrator.runs import attempts
from orchestrator.runs.folder import OUTPUTS, RunFolder
from orchestrator.runs.own_code import changed_files, own_code
from orchestrator.runs.rollback import undo_if_refused
from orchestrator.runs.study_folder import DriverFiles
from orchestrator.runs.summary import final_summary
from orchestrator.stopping.stop import Stop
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


def launch(composed: Composed, kind: Kind = "train", path: Path | None = None, *, new_code: bool = False) -> int:
    """Start or resume the run in `path`, or else in the config's `run_dir`. Returns the exit code."""
    named = path or composed.config.get("run_dir")
    if isinstance(named, str):
        composed = as_it_began(RunFolder(Path(named)), composed)
    job = check(composed.config)
    job.check_for(kind)
    likely = RunFolder(Path(path or job.run_dir or OUTPUTS / "RUN").absolute())
    if isinstance(job.hardware, Slurm) and job.hardware.dry_run:
        jobs.print_script(likely.path, likely, job.hardware)
        return 0
    if isinstance(job.hardware, Slurm):
        torchrun.refuse("hardware=slurm, which submits a job")
    check_hardware(job.hardware, likely.path)
    warn_of_local_locks(likely.path)
    folder = likely if named else RunFolder(new_folder(*_name_words(composed, kind)))
    live = jobs.live_jobs(folder.path) if folder.exists() else {}
    if live and differences(folder.config(), composed.config, _DRIVER_KEYS):
        refuse_live_jobs(folder.path, live)
    if not live:
        code = own_code(composed.config, code_dir(folder.path, job.hardware, composed.working_dir, new_code=new_code))
        if folder.exists() and folder.has_results() and not new_code:
            refuse_new_code(folder.path, changed_files(folder.record().get("code", {}), code))
        if not prepare(folder, composed, kind, expected={"code": code}):
            torchrun.excuse(folder)
            if job.logger:
                from orchestrator.controller.loggers.feed import catch_up_loggers  # It imports torch, which is slow.

                with folder.hold():
                    catch_up_loggers(job.logger, folder, Stop())
            console().print(f"There is nothing left to do.{final_summary(folder)}")
            return 0
        attempts.start_afresh(folder)
        DriverFiles(folder.path).job_file.unlink(missing_ok=True)  # It has ended, or belongs to the original of a copy.
    if isinstance(job.hardware, Slurm):

        def make_search(live: Mapping[str, QueuedJob]) -> Search:
            return FixedRuns([folder])

        working_dir = folder.record()["working_dir"]
        return execute(
            Workload(folder.path, job.hardware, [composed.config], working_dir, make_search, new_code=new_code)
        )
    with folder.hold(name=".launch.lock"), mirroring(folder.path):
        if folder.config_as_stored() != composed.config | {"run_dir": None}:
            raise RunError(f"Another command started in {folder.path} at the same moment. Choose another run_dir.")
        try:
            exit_code = run_here(folder, job.hardware)
            if summary := final_summary(folder):
                console().print(summary)
        finally:
            with suppress(OSError):  # A full disk has been reported already.
                undo_if_refused(folder)
    return exit_code


def _name_words(composed: Composed, kind: Kind) -> list[str]:
    choices = composed.choices
    if kind == "eval":
        return ["eval", choices.get("data", "")]
    return [choices.get("algo", ""), choices.get("reward", "")]
