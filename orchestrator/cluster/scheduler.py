"""Queries SLURM about jobs. Only `squeue` is required, and `sacct` is used where the cluster has it."""

import os
import re
import subprocess
import time
from collections.abc import Collection, Iterable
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
    cluster: str | None = None
    """The job's cluster, or None for the cluster that this machine belongs to."""

    @property
    def is_live(self) -> bool:
        """Whether the job has not ended. An unknown state counts as live, so that no run is started twice."""
        return self.state not in _ENDED

    @property
    def is_pending(self) -> bool:
        return self.state in ("PENDING", "REQUEUED", "REQUEUE_HOLD")

    @property
    def is_stuck(self) -> bool:
        """Whether SLURM holds it after a failed launch, and would never start it again by itself."""
        return self.is_pending and bool(re.search(r"requeued.held|JobHoldMaxRequeue", self.reason))


def name_on_clusters(name: str, clusters: str | None) -> str:
    """Appends the target clusters to a job's name, so that the name alone tells which cluster to query."""
    return f"{name}@{clusters}" if clusters else name


def queue(timeout: float = 60.0, names: Iterable[str] = ()) -> dict[str, QueuedJob]:
    """Returns the user's jobs by name, including recently ended ones, on the clusters that `names` mention."""
    command = ["squeue", "--all", "--noheader", "--states=all", f"--user={os.getuid()}", "--format=%i|%T|%r|%j"]
    jobs: dict[str, QueuedJob] = {}
    for cluster in _clusters(names):
        rows = (line.split("|", 3) for line in _run_command([*command, *_cluster_flags(cluster)], timeout).splitlines())
        jobs |= {row[3]: QueuedJob(row[0], row[1], row[2], cluster) for row in rows if len(row) == 4}
    return jobs


def has_other_jobs(name: str, account: str | None) -> bool:
    """Returns whether the user has live jobs on the cluster of `name`, other than the job of this process."""
    command = ["squeue", "--all", "--noheader", f"--user={os.getuid()}", "--format=%i"]
    command += [*_cluster_flags(name.partition("@")[2]), *([f"--account={account}"] if account else [])]
    return bool(set(re.findall(r"(?m)^\d+", _run_command(command, 60.0))) - {os.environ.get("SLURM_JOB_ID")})


def wait_for_queue(names: Collection[str]) -> dict[str, QueuedJob]:
    """Returns the queue, and retries for as long as the scheduler does not answer."""
    pause = 2.0
    while True:
        try:
            return queue(names=names)
        except NoAnswer as error:
            if pause == 2.0:
                warn(f"{error} Waiting for it.")
            time.sleep(pause := min(2 * pause, 60.0))


def recorded_state(job_id: str, name: str) -> str | None:
    """Returns the final state of a job that has left the queue, or None if `sacct` cannot tell."""
    command = ["sacct", "--allocations", "--noheader", "--parsable2", "--format=State", f"--name={name}", "-j", job_id]
    command += _cluster_flags(name.partition("@")[2])
    try:
        return next(iter(_run_command(command, 20.0).split()), None)
    except RunError:
        return None


def cancel_jobs(jobs: Collection[QueuedJob]) -> None:
    for cluster in {job.cluster for job in jobs}:
        _run_command(
            ["scancel", "--quiet", *_cluster_flags(cluster), *(job.id for job in jobs if job.cluster == cluster)], 60.0
        )


def _clusters(names: Iterable[str]) -> set[str | None]:
    return {cluster or None for name in names for cluster in name.partition("@")[2].split(",")} or {None}


def _cluster_flags(cluster: str | None) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _run_command(command: list[str], timeout: float) -> str:
    # SQUEUE_PARTITION and the like, from a user's profile, would hide jobs.
    hiding = ("SQUEUE_", "SCANCEL_", "SLURM_CLUSTERS")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(hiding)}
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
