"""Executes a search on this machine, on SLURM while the command waits, or in a detached driver job."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from components.errors import RunError
from orchestrator.cluster import jobs, snapshot
from orchestrator.cluster.scheduler import QueuedJob
from orchestrator.cluster.scripts import check_path
from orchestrator.cluster.settings import Slurm
from orchestrator.config.hardware import Hardware
from orchestrator.console import command_line, console, near, warn
from orchestrator.runs.files import writing_to
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.locks import why_locks_are_local, why_no_locks
from orchestrator.runs.study_folder import DriverFiles
from orchestrator.sweeps.driver import HUNG_UP, drive, rolling_back_refused_resumes
from orchestrator.sweeps.executors.local import LocalExecutor
from orchestrator.sweeps.executors.slurm import SlurmExecutor
from orchestrator.sweeps.live_status import following_log, live_table
from orchestrator.sweeps.search.base import Search
from orchestrator.sweeps.summary import exit_code, final_summary
from orchestrator.tracking import mirroring


@dataclass(frozen=True)
class Workload:
    """Everything that is needed to execute a sweep, or a single run on SLURM, in the folder `root`."""

    root: Path
    hardware: Hardware
    configs: Sequence[Mapping[str, Any]]
    """A sample of the configs of its runs."""
    working_dir: str
    make_search: Callable[[Mapping[str, QueuedJob]], Search]
    """Builds the search while the driver's lock is held. It receives the jobs that are still queued, by name."""
    parallel: int | None = None
    new_code: bool = False
    is_changed: bool = False
    """Whether the command differs from the request that is stored in the folder."""


def check_hardware(hardware: Hardware, root: Path) -> None:
    """Refuses hardware or a file system that cannot run the work, before any folder is created."""
    if problem := why_no_locks(root):
        raise RunError(problem)
    if isinstance(hardware, Slurm):
        jobs.require_slurm()
        check_path(root)
    else:
        hardware.local_ranks()


def code_dir(root: Path, hardware: Hardware, project: Path, *, new_code: bool) -> Path:
    """Returns the folder from which the runs will import the user's modules: the project, or its code snapshot."""
    if isinstance(hardware, Slurm) and not new_code and snapshot.exists(root):
        keeps_snapshot = any(run.has_results() for run in RunFolder.find(root)) or jobs.live_jobs(root)
        return snapshot.project_dir(root) if keeps_snapshot else project
    return project


def warn_of_local_locks(root: Path) -> None:
    if problem := why_locks_are_local(root):
        warn(problem)


def refuse_live_jobs(root: Path, live: Mapping[str, QueuedJob]) -> None:
    if live:
        ids = ", ".join(job.id for job in live.values())
        raise RunError(
            f"{near(root)} has jobs in the queue ({ids}). End them first: {command_line('cancel', near(root))}"
        )


def execute(work: Workload) -> int:
    """Runs the workload to its end or submits a driver job for it, and returns the command's exit code."""
    root, slurm = work.root, work.hardware if isinstance(work.hardware, Slurm) else None
    live = jobs.live_jobs(root)
    driver = jobs.driver_job(root, live)
    if not slurm or (driver and (work.is_changed or work.new_code)):
        refuse_live_jobs(root, live)
    if driver:
        jobs.say_detached(root, driver.id)
        return 0
    with writing_to(root):
        root.mkdir(parents=True, exist_ok=True)
    with DriverFiles(root).locked():
        DriverFiles(root).cancel_file.unlink(missing_ok=True)
        needs_snapshot = slurm and jobs.needs_snapshot(root, live, new_code=work.new_code)
        if slurm and live and not RunFolder(root).exists() and snapshot.exists(root) and snapshot.is_outdated(root):
            refuse_live_jobs(root, live)  # They use the old snapshot, which could not read the configs of new runs.
        search = work.make_search(live)
        if needs_snapshot:
            snapshot.take(root, Path(work.working_dir), work.configs)
        elif slurm and not live:
            snapshot.refresh(root, Path(work.working_dir))
        if slurm and slurm.detach:
            jobs.say_detached(root, jobs.detach(root, slurm, work.working_dir))
            return 0
        executor = (
            SlurmExecutor(root, slurm, work.parallel) if slurm else LocalExecutor(root, work.hardware, work.parallel)
        )
        is_one_run = RunFolder(root).exists()
        if not is_one_run:
            console().print(f"Up to {executor.parallel} at once, {'on SLURM' if slurm else 'here'}, in {near(root)}\n")
        is_tracked = any(config["tracking"]["enabled"] for config in work.configs)
        with mirroring(root) if is_tracked else nullcontext(), rolling_back_refused_resumes(search, executor):
            with (
                following_log(RunFolder(root)) if is_one_run else live_table(executor) as show,
                _adding_resume_hint(root),
            ):
                outcome = drive(search, executor, show)
            if slurm and outcome == HUNG_UP:  # The terminal is gone, so a job takes over as the driver.
                job_id = jobs.detach(root, slurm, work.working_dir)
                with suppress(OSError):
                    jobs.say_detached(root, job_id)
                return 0
            console().print(final_summary(root, has_jobs=bool(slurm and executor.running)))
    return exit_code(outcome[0])


@contextmanager
def _adding_resume_hint(root: Path) -> Iterator[None]:
    try:
        yield
    except RunError as error:
        raise RunError(f"{error}\nTo go on: {command_line('resume', near(root))}") from None
