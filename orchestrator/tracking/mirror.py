"""Updates the MLflow run of one folder. It is safe to kill at any point, and the next pass continues from there."""

import hashlib
import uuid
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from orchestrator.runs.folder import ACTIVE, Status
from orchestrator.tracking import sources
from orchestrator.tracking.connection import LOCK_WAIT, Connection, MlflowException, Param, Run, RunTag
from orchestrator.tracking.entries import Entry, describe
from orchestrator.tracking.metrics import send_metrics
from orchestrator.tracking.names import acceptable, as_text
from orchestrator.tracking.progress import Progress
from orchestrator.tracking.sources import Source
from orchestrator.tracking.views import show_columns

_STATUSES = {
    Status.QUEUED: "SCHEDULED",
    Status.RUNNING: "RUNNING",
    Status.FINISHED: "FINISHED",
    Status.FAILED: "FAILED",
    Status.STOPPED: "KILLED",
    Status.CANCELLED: "KILLED",
    Status.PRUNED: "KILLED",
}
_KEY_TAG = "folder_key"
_BATCH = 100


def mirror(source: Source, connection: Connection) -> None:
    with FileLock(source.path / ".mlflow.lock", timeout=LOCK_WAIT):
        progress = Progress.load(source.path)
        stamp = source.stamp()  # Taken first: what changes from here on is for the next pass.
        if (progress.store, progress.stamp) == (connection.identity, stamp):
            return
        entry = describe(source)
        run = _find_run(source, connection, progress) or _create_run(source, entry, connection, progress)
        if (progress.store, progress.run_id) != (connection.identity, run.info.run_id):
            progress = Progress(progress.key, connection.identity, run.info.experiment_id, run.info.run_id)
            progress.save(source.path)
        if isinstance(source, sources.Run) and source.folder.record().get("mlflow_run_id") != progress.run_id:
            source.folder.update(mlflow_run_id=progress.run_id)

        entry.tags |= {"run_dir": as_text(str(source.path)), _KEY_TAG: progress.key}
        if not progress.stamp or not set(entry.key_params) <= set(run.data.params):
            with suppress(MlflowException):  # A shared server may let us add runs, but not edit the experiment.
                show_columns(connection, progress.experiment_id, entry.key_params)
        _send_settings(entry, run, connection)
        if isinstance(source, sources.Run):
            send_metrics(source.folder, entry.started, connection, progress)
        _send_name_and_status(entry, run, connection, progress)
        _send_artifacts(entry, connection, progress)  # Last: they may go to a bucket that fails on its own.
        progress.stamp = stamp
        progress.save(source.path)


def _find_run(source: Source, connection: Connection, progress: Progress) -> Run | None:
    recorded = source.folder.record().get("mlflow_run_id") if isinstance(source, sources.Run) else None
    run_id = progress.run_id or recorded
    run = connection.live_run(run_id) if run_id else None
    if run is None and progress.key:
        experiment_id = connection.experiment_id(source.experiment())
        run = next(iter(connection.client.search_runs([experiment_id], f"tags.{_KEY_TAG} = '{progress.key}'")), None)
    if run is None:
        return None
    # A folder that was moved keeps its run. A copy gets its own.
    owner = Path(run.data.tags.get("run_dir", source.path))
    owned = Progress.load(owner)
    if (owned.store, owned.run_id) == (connection.identity, run.info.run_id) and not owner.samefile(source.path):
        progress.key = progress.run_id = ""
        return None
    progress.key = run.data.tags.get(_KEY_TAG) or uuid.uuid4().hex
    return run


def _create_run(source: Source, entry: Entry, connection: Connection, progress: Progress) -> Run:
    progress.key = progress.key or uuid.uuid4().hex
    progress.save(source.path)
    return connection.client.create_run(
        connection.experiment_id(source.experiment()),
        start_time=int(entry.started * 1000),
        tags={_KEY_TAG: progress.key, "run_dir": as_text(str(source.path))},
        run_name=entry.name,
    )


def _send_settings(entry: Entry, run: Run, connection: Connection) -> None:
    """Sends tags and parameters. MLflow cannot change a parameter, so a changed value becomes the tag `resumed.KEY`."""
    tags = dict(entry.tags)
    for key, first in run.data.params.items():
        tag = acceptable(f"resumed.{key}")
        if entry.params.get(key, first) != first or tag in run.data.tags:
            tags[tag] = entry.params.get(key, first)
    new_tags = [RunTag(key, value) for key, value in tags.items() if run.data.tags.get(key, "") != value]
    new_params = [Param(key, value) for key, value in entry.params.items() if key not in run.data.params]
    for start in range(0, len(new_tags), _BATCH):
        connection.client.log_batch(run.info.run_id, tags=new_tags[start : start + _BATCH], synchronous=True)
    for start in range(0, len(new_params), _BATCH):
        connection.client.log_batch(run.info.run_id, params=new_params[start : start + _BATCH], synchronous=True)


def _send_artifacts(entry: Entry, connection: Connection, progress: Progress) -> None:
    for name, text in entry.artifacts.items():
        digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
        if progress.artifacts.get(name) != digest:
            connection.client.log_text(progress.run_id, text, name)
            progress.artifacts[name] = digest


def _send_name_and_status(entry: Entry, run: Run, connection: Connection, progress: Progress) -> None:
    # Compared with the name that was last sent, so that one which the user gave in MLflow stays.
    if progress.name and progress.name != entry.name:
        connection.client.update_run(progress.run_id, name=entry.name)
    progress.name = entry.name
    status = _STATUSES[entry.status]
    if entry.status not in ACTIVE:
        connection.client.set_terminated(progress.run_id, status, int(max(entry.started, entry.ended) * 1000))
    elif run.info.status != status:
        connection.client.update_run(progress.run_id, status=status)
