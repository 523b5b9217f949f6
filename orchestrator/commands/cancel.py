"""`cancel DIR`: save and stop."""

import time
from collections.abc import Callable
from pathlib import Path

from components.errors import RunError
from orchestrator.cluster import jobs, scheduler
from orchestrator.commands._arguments import Parser
from orchestrator.console import command_line, console, near
from orchestrator.runs.files import writing_to
from orchestrator.runs.folder import ACTIVE, OVER, RunFolder, Status
from orchestrator.runs.formats import refuse_newer
from orchestrator.runs.study_folder import DriverFiles, StudyFolder
from orchestrator.sweeps.driver import CANCELLED

_WAIT = 120.0


def main(arguments: list[str]) -> int:
    parser = Parser("cancel", "Stop a run, a grid or a study, with all its jobs. It saves, and can be resumed.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    given = parser.parse_args(arguments).folder
    root = given.absolute()
    folder = StudyFolder(root) if StudyFolder(root).exists() else RunFolder.open(given)
    refuse_newer(root)
    live = jobs.live_jobs(root)
    if not live and not any(each.status()[0] in ACTIVE for each in (folder, *RunFolder.find(root))):
        console().print(f"{near(root)} is not running: it is {folder.status()[0]}.")
        return 0
    # The driver goes first, or it would fill each slot again and count the cancelled trials as failed.
    with writing_to(root):
        DriverFiles(root).cancel_file.touch()
    if driver := jobs.driver_job(root, live):
        scheduler.cancel_jobs([driver])
    with DriverFiles(root).locked(wait=_WAIT + 30):
        _cancel_runs(root)
        if isinstance(folder, StudyFolder):
            folder.set_status(*CANCELLED)
    console().print(f"{near(root)} is {folder.status()[0]}.")
    return 0


def _cancel_runs(root: Path) -> None:
    live = jobs.live_jobs(root)
    runs = [run for run in RunFolder.find(root) if _needs_cancelling(run, run.record().get("job_name") in live)]
    for run in runs:
        if (run.stop_request() or CANCELLED)[0] != Status.PRUNED:
            run.request_stop(*CANCELLED)
    scheduler.cancel_jobs([job for job in live.values() if job.is_pending])
    # A running job gets the time to save that scancel would not give it.
    has_saved = _wait_until(lambda: not any(run.is_held() for run in runs), 0.1)
    scheduler.cancel_jobs(jobs.live_jobs(root).values())
    if not ((has_saved or live) and _wait_until(lambda: not jobs.live_jobs(root), 2.0)):
        raise RunError(f"It has been told to stop and is still at work. See `{command_line('status', root)}` later.")
    for run in runs:
        if run.record()["status"] not in OVER:
            run.set_status(*(run.stop_request() or CANCELLED))


def _needs_cancelling(run: RunFolder, has_job: bool) -> bool:
    status = run.record()["status"]
    return status not in OVER and (has_job or status != Status.FAILED)


def _wait_until(is_done: Callable[[], bool], pause: float) -> bool:
    deadline = time.monotonic() + _WAIT
    while not is_done():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True
