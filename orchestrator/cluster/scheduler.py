"""Asking SLURM about jobs. Only `squeue` is needed; `sacct` is a help where a cluster has it."""

import os
import subprocess
import time
from collections.abc import Collection
from dataclasses import dataclass

from components.errors import RunError
from orchestrator.console import warn

_ENDED = (
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
)


class NoAnswer(RunError):
    """The scheduler is down or busy."""


@dataclass(frozen=True)
class QueuedJob:
    id: str
    state: str
    reason: str

    @property
    def is_live(self) -> bool:
        """A state that is new to us counts as live, so that no run is started twice."""
        return self.state not in _ENDED

    @property
    def is_pending(self) -> bool:
        return self.state in ("PENDING", "REQUEUED", "REQUEUE_HOLD")


def queue(timeout: float = 60.0) -> dict[str, QueuedJob]:
    """The user's jobs by name, with those that ended in the last few minutes."""
    command = ["squeue", "--all", "--noheader", "--states=all", f"--user={os.getuid()}", "--format=%i|%T|%r|%j"]
    fields = (line.split("|", 3) for line in _ask(command, timeout).splitlines())
    return {row[3]: QueuedJob(*row[:3]) for row in fields if len(row) == 4}


def patient_queue() -> dict[str, QueuedJob]:
    """Waits for as long as the scheduler does not answer."""
    pause = 2.0
    while True:
        try:
            return queue()
        except NoAnswer as error:
            if pause == 2.0:
                warn(f"{error} Waiting for it.")
            time.sleep(pause := min(2 * pause, 60.0))


def recorded_state(job_id: str, name: str) -> str | None:
    """How a job ended that the queue has forgotten."""
    command = ["sacct", "--allocations", "--noheader", "--parsable2", "--format=State", f"--name={name}", "-j", job_id]
    try:
        return next(iter(_ask(command, 20.0).split()), None)
    except RunError:
        return None


def cancel(job_ids: Collection[str]) -> None:
    if job_ids:
        _ask(["scancel", "--quiet", *job_ids], 60.0)


def _ask(command: list[str], timeout: float) -> str:
    # SQUEUE_PARTITION and the like, from a user's profile, would hide jobs.
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        answer = subprocess.run(command, capture_output=True, env=variables, timeout=timeout, check=False)
    except FileNotFoundError:
        raise RunError(f"There is no `{command[0]}` here. Run this on a login node of the cluster.") from None
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"The scheduler did not answer `{command[0]}` within {timeout:g} s.") from None
    if answer.returncode:
        last_line = answer.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise NoAnswer(f"The scheduler does not answer ({last_line}).")
    return answer.stdout.decode(errors="replace")
