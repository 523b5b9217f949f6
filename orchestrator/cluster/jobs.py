"""Finds, prints and submits the SLURM jobs that belong to a run's or a sweep's folder."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from components.errors import RunError
from orchestrator.cluster import scheduler, snapshot
from orchestrator.cluster.scheduler import QueuedJob
from orchestrator.cluster.scripts import DRIVER_LOG, check_path, driver_script, new_job_name, run_script
from orchestrator.cluster.settings import Slurm
from orchestrator.console import command_line, console, labelled, near
from orchestrator.runs.files import write_atomically
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.moving import is_copy
from orchestrator.runs.study_folder import DriverFiles, StudyFolder


def require_slurm() -> None:
    if not shutil.which("sbatch"):
        raise RunError(
            "hardware=slurm needs `sbatch`, and this machine has none. Run the command on a login node, "
            "or add hardware.dry_run=true to see the job script."
        )


def job_names(root: Path, runs: Iterable[RunFolder]) -> set[str]:
    """Returns the names of the latest jobs of these runs and of the driver of `root`. A copied folder has none."""
    names = [record.get("job_name") for run in runs if not is_copy(run.path, record := run.record())]
    if driver := DriverFiles(root).job_name():
        folder = StudyFolder(root) if StudyFolder(root).exists() else RunFolder(root)
        if not (folder.exists() and is_copy(root, folder.record())):
            names.append(driver)
    return set(filter(None, names))


def live_jobs(root: Path) -> dict[str, QueuedJob]:
    """Returns, by name, the queued and running jobs of the runs at or below `root` and of its driver."""
    names = job_names(root, RunFolder.find(root))
    if not names or not shutil.which("squeue"):  # The folder may have been copied to a laptop.
        return {}
    return {name: job for name, job in scheduler.wait_for_queue(names).items() if name in names and job.is_live}


def driver_job(root: Path, jobs: Mapping[str, QueuedJob]) -> QueuedJob | None:
    return jobs.get(DriverFiles(root).job_name() or "")


def needs_snapshot(root: Path, jobs: Mapping[str, QueuedJob], *, new_code: bool) -> bool:
    """Returns whether to take a new code snapshot. Runs with results keep their code unless `new_code` is set."""
    if new_code and jobs:
        raise RunError(f"{len(jobs)} job(s) still use the old code. End them first: {command_line('cancel', root)}")
    if new_code or not snapshot.exists(root):
        return True
    return not jobs and not any(run.has_results() for run in RunFolder.find(root))


def print_script(root: Path, run: RunFolder, slurm: Slurm) -> None:
    check_path(root)
    print(run_script(run, new_job_name(run.path.name, slurm.run_options()), slurm, root, str(Path.cwd())).text())
    if slurm.detach:
        print(driver_script(root, new_job_name("driver", slurm.driver_options()), slurm, str(Path.cwd())).text())


def detach(root: Path, slurm: Slurm, working_dir: str) -> str:
    """Submits the driver as a job, and returns the job's id. The caller holds the driver's lock."""
    name = new_job_name("driver", slurm.driver_options())
    write_atomically(DriverFiles(root).job_file, name)
    job_id = driver_script(root, name, slurm, working_dir).submit()
    if StudyFolder(root).exists():
        StudyFolder(root).set_status(Status.QUEUED, f"its driver is job {job_id}")
    return job_id


def say_detached(root: Path, job_id: str) -> None:
    place = near(root)
    hints = [
        ("Watch", command_line("status", place, "--watch")),
        ("End", command_line("cancel", place)),
        ("Its log", str(place / DRIVER_LOG)),
    ]
    console().print(f"The driver of {place} is job {job_id}. You can log out.\n{labelled(hints)}")
