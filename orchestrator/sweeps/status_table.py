"""The table of runs that `status` prints and that the driver shows while it works."""

import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from components.errors import RunError
from orchestrator.cluster.scheduler import QueuedJob
from orchestrator.console import columns, duration, near
from orchestrator.runs.attempts import Attempts
from orchestrator.runs.folder import OVER, RunFolder, Status
from orchestrator.runs.formats import RUN
from orchestrator.runs.metrics_file import MetricsFile

ACCURACY = {"metric": "eval/pass_at_1", "direction": "maximize"}
_STALL_SECONDS = 600.0
_STEPS = re.compile(rb"^steps: (\d+)$", re.MULTILINE)


@dataclass(frozen=True)
class Row:
    run: str
    status: str
    step: str = ""
    reward: str = ""
    last: str = ""
    best: str = ""
    restarts: str = ""
    job: str = ""
    log: str = ""
    reason: str = ""


def rows(
    runs: Sequence[RunFolder],
    root: Path,
    objective: Mapping[str, str] = ACCURACY,
    queue: Mapping[str, QueuedJob] | None = None,
) -> list[Row]:
    """Returns a row per run, named by its path from `root`. Without `queue`, a SLURM run shows its recorded status."""
    found = []
    for run in runs:
        name = str(run.path.relative_to(root) if run.path.is_relative_to(root) and run.path != root else run.path)
        try:
            found.append(_row(run, name, objective, queue))
        except (RunError, OSError) as error:
            found.append(Row(name, "unreadable", reason=str(error)))
    return found


def table(shown: Sequence[Row], objective: Mapping[str, str] = ACCURACY) -> str:
    """Formats the rows, leaving out the columns that are empty in all of them."""
    metric = "pass@1" if objective["metric"] == ACCURACY["metric"] else objective["metric"]
    headers = {name: name for name in Row.__annotations__} | {"last": metric}
    used = [name for name in headers if any(getattr(row, name) for row in shown)]
    return columns([[headers[name] for name in used], *([getattr(row, name) for name in used] for row in shown)])


def tally(states: Sequence[str]) -> str:
    return ", ".join(f"{count} {state}" for state, count in Counter(states).most_common())


def number(metric: str, value: float | None) -> str:
    return "" if value is None else f"{value:.1%}" if "pass_at_" in metric else f"{value:.4g}"


def _row(run: RunFolder, name: str, objective: Mapping[str, str], queue: Mapping[str, QueuedJob] | None) -> Row:
    record, metrics, metric = run.record(), MetricsFile(run), objective["metric"]
    status, reason = _status(run, record, queue)
    reason = reason or (_stall_note(run, metrics) if status == Status.RUNNING and record.get("kind") != "eval" else "")
    steps = _STEPS.search((run.path / "config.yaml").read_bytes())  # Parsing a thousand configs would take seconds.
    values, reward = metrics.values(metric), metrics.last("reward/mean")
    is_eval, has_log = record.get("kind") == "eval", run.log_file.exists()
    best = (max if objective["direction"] == "maximize" else min)(values, default=None)
    return Row(
        name,
        status,
        step="eval" if is_eval else f"{metrics.step()}/{int(steps[1]) if steps else '?'}",
        reward="" if reward is None else f"{reward:.3f}",
        last=number(metric, values[-1] if values else None),
        best="" if is_eval else number(metric, best),
        restarts=str(max(0, Attempts.of(record).starts - 1)) if has_log else "",
        job=record.get("job_id") or "",
        log=str(near(run.log_file)) if has_log else "",
        reason=reason.partition("\n")[0],
    )


def _stall_note(run: RunFolder, metrics: MetricsFile) -> str:
    """Returns a note if a run has logged no step for unusually long, since the user's code has no timeout."""
    seconds = time.time() - max(file.stat().st_mtime for file in (run.metrics_file, run.path / RUN) if file.exists())
    usual = sum(metrics.last(name) or 0 for name in ("time/step", "time/eval"))
    return f"no step for {duration(seconds)}" if seconds > max(_STALL_SECONDS, 10 * usual) else ""


def _status(run: RunFolder, record: dict[str, Any], queue: Mapping[str, QueuedJob] | None) -> tuple[Status, str]:
    status, reason = Status(record["status"]), record.get("reason", "")
    if not record.get("job_name"):
        return run.status() if status == Status.RUNNING else (status, reason)
    if queue is None or status in OVER:
        return status, reason
    job = queue.get(record["job_name"])
    if job and job.is_pending:
        return Status.QUEUED, f"waiting: {job.reason}"
    if not (job and job.is_live) and status != Status.FAILED:
        if job and job.state == "CANCELLED":
            return Status.CANCELLED, "by scancel"
        return Status.STOPPED, f"its job ended as {job.state}" if job else "its job has left the queue"
    return status, reason
