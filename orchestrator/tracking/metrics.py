"""Sends `metrics.jsonl` to MLflow, with exactly one point per metric and step, although MLflow can only append."""

import hashlib
import json
from typing import Any

from orchestrator.runs.folder import RunFolder
from orchestrator.tracking.connection import Connection, Metric
from orchestrator.tracking.names import acceptable
from orchestrator.tracking.progress import Progress

_BATCH = 1000


def send_metrics(folder: RunFolder, started: float, connection: Connection, progress: Progress) -> None:
    rows = folder.metrics()
    was_only_appended_to = _digest(rows[: progress.rows_sent]) == progress.rows_digest
    points = _points(rows, progress.rows_sent if was_only_appended_to else 0, started)

    # After a resume or a kill, only the store knows which points it has.
    possibly_sent = {point.key for point in points if progress.last_step is None or point.step <= progress.last_step}
    if possibly_sent:
        stored = connection.client.get_run(progress.run_id).data.metrics
        existing = {
            (key, point.step)
            for key in (stored if progress.last_step is None else possibly_sent & set(stored))
            for point in connection.client.get_metric_history(progress.run_id, key)
        }
        points = [point for point in points if (point.key, point.step) not in existing]
        if progress.last_step is None:
            progress.last_step = max((step for _, step in existing), default=-1)

    if points and progress.last_step is not None:
        progress.last_step = max(progress.last_step, *(point.step for point in points))
        progress.save(folder.path)  # Saved first, in case the process is killed while it sends.
    for start in range(0, len(points), _BATCH):
        connection.client.log_batch(progress.run_id, metrics=points[start : start + _BATCH], synchronous=True)
    progress.rows_sent, progress.rows_digest = len(rows), _digest(rows)


def _points(rows: list[dict[str, Any]], first: int, started: float) -> list[Metric]:
    """Returns the points from row `first` on. Their times count working time only, without queues and pauses."""
    points: dict[tuple[str, int], Metric] = {}
    clock = started
    for index, row in enumerate(rows):
        clock += (row.get("time/step") or 0) + (row.get("time/eval") or 0)
        if index < first:
            continue
        for key, value in row.items():
            if key != "step" and isinstance(value, int | float):
                points[key, row["step"]] = Metric(acceptable(key), float(value), int(clock * 1000), row["step"])
    return list(points.values())


def _digest(rows: list[dict[str, Any]]) -> str:
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()
