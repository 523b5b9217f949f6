"""`status [DIR]`: shows the state and the progress of runs."""

import time
from collections.abc import Sequence
from pathlib import Path

from components.errors import RunError
from orchestrator.cluster import jobs, scheduler
from orchestrator.cluster.scheduler import QueuedJob
from orchestrator.commands._arguments import Parser
from orchestrator.console import console, near
from orchestrator.printable import printable
from orchestrator.runs.folder import ACTIVE, OUTPUTS, OVER, RunFolder, Status
from orchestrator.runs.formats import refuse_newer
from orchestrator.runs.study_folder import DriverFiles, StudyFolder
from orchestrator.sweeps.status_table import ACCURACY, Row, rows, table, tally
from orchestrator.sweeps.summary import study_results
from orchestrator.tracking import catch_up

_REFRESH = 10.0
_SCHEDULER_WAIT = 1.5


def main(arguments: list[str]) -> int:
    parser = Parser("status", "Show the state of a run, a grid, a study, or all runs below a folder.")
    parser.add_argument("folder", type=Path, metavar="DIR", nargs="?", help=f"{OUTPUTS}/ by default")
    parser.add_argument("-w", "--watch", action="store_true", help=f"again every {_REFRESH:g} s, until all has ended")
    options = parser.parse_args(arguments)
    root = (options.folder or OUTPUTS).absolute()
    refuse_newer(root)
    if not (StudyFolder(root).exists() or RunFolder.find(root)):
        if options.folder:
            RunFolder.open(options.folder)  # Raises an error that explains the problem.
        console().print(f"There are no runs under {OUTPUTS}/ yet.")
        return 0
    while _show(root, is_watching=options.watch) and options.watch:
        time.sleep(_REFRESH)
    catch_up(root, wait=20)
    return 0


def _show(root: Path, *, is_watching: bool) -> bool:
    """Prints the status, and returns whether any run or driver is still active."""
    study, runs, terminal = StudyFolder(root), RunFolder.find(root), console()
    record = study.record() if study.exists() else {}
    queue, notes = _queue(root, runs)
    objective = (record.get("objectives") or [ACCURACY])[0]
    found = rows(runs, root if record else Path.cwd(), objective, queue)
    is_active = any(row.status in ACTIVE for row in found)
    if record:
        status, reason = _study_status(study, queue)
        is_active |= status in ACTIVE
        notes += [f"The {record['kind']} is {status}{f': {reason}' if reason else ''}."]
        notes += [f"Runs: {tally([row.status for row in found])}.", study_results(record, near(root))]
    if is_watching and terminal.is_terminal:
        terminal.clear()
        found = _rows_that_fit(found, terminal.height - 12)
    # Plain `print`, because rich takes a second over a thousand lines.
    print(printable("\n".join(filter(None, [table(found, objective), *notes]))), flush=True)
    return is_active


def _queue(root: Path, runs: Sequence[RunFolder]) -> tuple[dict[str, QueuedJob] | None, list[str]]:
    """Returns the scheduler's queue and any note for the user. It is queried only if some record names a job."""
    if not (DriverFiles(root).job_name() or any(map(_has_active_job, runs))):
        return None, []
    try:
        return scheduler.queue(_SCHEDULER_WAIT, jobs.job_names(root, filter(_has_active_job, runs))), []
    except RunError:
        return None, ["The scheduler could not be asked, so this is what the jobs last recorded."]


def _has_active_job(run: RunFolder) -> bool:
    try:
        record = run.record()
    except RunError:
        return False
    return bool(record.get("job_name")) and record["status"] not in OVER


def _study_status(study: StudyFolder, queue: dict[str, QueuedJob] | None) -> tuple[Status, str]:
    status, reason = study.status()
    job = (queue or {}).get(DriverFiles(study.path).job_name() or "")
    if job and job.is_live and status in (*ACTIVE, Status.STOPPED):
        return Status.QUEUED if job.is_pending else Status.RUNNING, f"its driver is job {job.id}"
    if queue is not None and status == Status.QUEUED and not DriverFiles(study.path).is_locked():
        return Status.STOPPED, "its driver's job has left the queue"
    return status, reason


def _rows_that_fit(found: list[Row], room: int) -> list[Row]:
    """Returns the rows for a screen that cannot hold all of them: the running runs, and then the latest ones."""
    kept = set(sorted(found, key=lambda row: row.status == Status.RUNNING)[-max(room, 5) :])
    return [row for row in found if row in kept]
