"""How often a run has been started, what that has cost, and whether it is worth starting again."""

import time
from dataclasses import asdict, dataclass
from typing import Any

from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.files import DISK_FAULTS
from orchestrator.runs.folder import OVER, RunFolder, Status

NO_ROOM = "there is no room for a checkpoint"
EDITED = "changed while the work was under way"


@dataclass
class Attempts:
    """The `attempts` field of `run.json`. The run's process writes it while it lives, and the driver after that."""

    starts: int = 0
    started: float | None = None
    """When the latest attempt began, in seconds since 1970."""
    ended: float | None = None
    earlier_seconds: float = 0.0
    devices: int = 1
    progress: int = 0
    fruitless: int = 0
    """Attempts in a row that saved nothing new."""
    counted: str = ""
    """The last attempt that `fruitless` knows of: both a job and its driver may judge the same one."""
    given_up: bool = False

    @classmethod
    def of(cls, record: dict[str, Any]) -> "Attempts":
        return cls(**record.get("attempts", {}))

    def seconds(self, run: RunFolder) -> float:
        """An attempt that is under way, or was killed, counts up to its last step."""
        if self.started is None:
            return self.earlier_seconds
        last_step = run.metrics_file.stat().st_mtime if run.metrics_file.exists() else 0.0
        return self.earlier_seconds + max(0.0, (self.ended or last_step) - self.started)


def device_hours(run: RunFolder) -> float:
    attempts = Attempts.of(run.record())
    return attempts.seconds(run) * attempts.devices / 3600


def is_over(run: RunFolder) -> bool:
    """For a run that no process is working on: whether none should. A standing prune or cancel becomes its status."""
    record = run.record()
    if record["status"] in OVER or (record["status"] == Status.FAILED and not _may_retry(record)):
        return True
    if (request := run.stop_request()) and request[0] in OVER:
        run.set_status(*request)
        return True
    return False


def begin(run: RunFolder, devices: int) -> bool:
    """Count a start, unless the run is over."""
    if is_over(run):
        return False
    if (request := run.stop_request()) and request[0] == Status.STOPPED:
        run.clear_stop_request()  # It was meant for the attempt before.
    attempts = Attempts.of(run.record())
    attempts.earlier_seconds = attempts.seconds(run)
    attempts.starts, attempts.started, attempts.ended = attempts.starts + 1, time.time(), None
    attempts.devices = devices
    run.update(attempts=asdict(attempts), status=Status.RUNNING.value, reason="")
    return True


def note(run: RunFolder, **changes: Any) -> None:
    run.update(attempts=asdict(Attempts.of(run.record())) | changes)


def try_again(run: RunFolder, cause: str, retries: int, *, is_own_fault: bool = True) -> bool:
    """After an attempt that ended early: mark the run `queued`, or else `failed` with the cause."""
    record = run.record()
    attempts, progress = Attempts.of(record), _progress(run)
    if attempts.counted != (this := f"{record.get('job_name')}/{attempts.starts}"):
        attempts.fruitless = 0 if progress > attempts.progress else attempts.fruitless + is_own_fault
        attempts.counted, attempts.progress = this, progress
    attempts.given_up = attempts.fruitless > retries
    if attempts.given_up:
        cause = f"Given up after {attempts.fruitless} attempt(s) without progress. The last: {cause}"
    status = Status.FAILED if attempts.given_up else Status.QUEUED
    run.update(attempts=asdict(attempts), status=status.value, reason=cause)
    return not attempts.given_up


def start_afresh(run: RunFolder) -> None:
    """For a run that the user has asked to go on, and that has no job in the queue."""
    if "attempts" in (record := run.record()):
        note(run, fruitless=0, given_up=False)
    if record.get("job_name"):
        run.update(job_name=None, job_id=None)


def is_disk_at_fault(record: dict[str, Any]) -> bool:
    """Such an end says nothing of the run's settings, and would come again until the user has seen to the disk."""
    return any(words in record.get("reason", "") for words in (*DISK_FAULTS, NO_ROOM))


def needs_the_user(record: dict[str, Any]) -> bool:
    """Whether the run ended for a cause that every other run of its grid or study would meet too."""
    return is_disk_at_fault(record) or EDITED in record.get("reason", "")


def _may_retry(record: dict[str, Any]) -> bool:
    """On a cluster an exception may be the node's fault, or another rank's death."""
    return needs_the_user(record) or (bool(record.get("job_name")) and not Attempts.of(record).given_up)


def _progress(run: RunFolder) -> int:
    if run.record().get("kind") == "eval":
        return len(list(run.path.glob("evals/.*.pieces/*")))
    return max((each.last_step_begun for each in Checkpoints(run).positions()), default=0)
