"""A connection to an MLflow store. MLflow's client is imported only here, after its environment has been set."""

import itertools
import random
import sqlite3
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from orchestrator.tracking.stores import Store, set_mlflow_environment

set_mlflow_environment()

from mlflow import MlflowClient  # noqa: E402
from mlflow.entities import Metric, Param, Run, RunTag  # noqa: E402
from mlflow.exceptions import MlflowException  # noqa: E402

__all__ = ["Connection", "Metric", "MlflowException", "Param", "Run", "RunTag"]

LOCK_WAIT = 60.0


class Connection:
    def __init__(self, store: Store) -> None:
        if store.file and store.artifacts:
            _create_sqlite(store.file, store.artifacts)
            _update_artifact_paths(store.file, store.artifacts)
        self.store = store
        self.identity = store.identity()
        self.client = MlflowClient(store.uri)
        self._experiment_ids: dict[str, str] = {}

    def experiment_id(self, name: str) -> str:
        """Finds or creates the experiment. A deleted experiment keeps its name, so `NAME-2` replaces it."""
        candidates = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        while name not in self._experiment_ids:
            candidate = next(candidates)
            if self.client.get_experiment_by_name(candidate) is None:
                self._create_experiment(candidate)
            experiment = self.client.get_experiment_by_name(candidate)
            if experiment and experiment.lifecycle_stage == "active":
                self._experiment_ids[name] = experiment.experiment_id
        return self._experiment_ids[name]

    def live_run(self, run_id: str) -> Run | None:
        """Returns the run, or None if this store never had it or it has been deleted."""
        try:
            run = self.client.get_run(run_id)
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise
        return run if run.info.lifecycle_stage == "active" else None

    def _create_experiment(self, name: str) -> None:
        location = self.store.artifacts.as_uri() if self.store.artifacts else None
        try:
            # Without the tag, MLflow's pages for traces take the place of those for training runs.
            self.client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})
        except MlflowException:
            if self.client.get_experiment_by_name(name) is None:  # Otherwise another mirror was quicker.
                raise


def _create_sqlite(file: Path, artifacts: Path) -> None:
    """Creates the database in a temporary file under a lock, since a race or a kill would corrupt its migrations."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    def exists() -> bool:
        return file.exists() and file.stat().st_size > 0

    if exists():
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_name(f".{file.name}.lock"), timeout=LOCK_WAIT):
        if exists():
            return
        draft = file.with_name(f".{file.name}.partial")
        for leftover in (draft, Path(f"{draft}-journal"), Path(f"{file}-journal")):
            leftover.unlink(missing_ok=True)
        SqlAlchemyStore(f"sqlite:///{draft}", artifacts.as_uri())
        with closing(sqlite3.connect(draft)) as database:
            database.execute(f"PRAGMA user_version = {random.SystemRandom().randrange(1, 2**31)}")
        draft.replace(file)


def _update_artifact_paths(file: Path, artifacts: Path) -> None:
    """Updates the absolute paths that MLflow stores, so that artifacts are found after `outputs/` has been moved."""
    here = artifacts.as_uri()
    with closing(sqlite3.connect(file, timeout=LOCK_WAIT)) as database, database:
        if not database.execute("PRAGMA user_version").fetchone()[0]:
            return  # Not made by Baton.
        default = database.execute("SELECT artifact_location FROM experiments WHERE experiment_id = 0").fetchone()
        old = default[0].removesuffix("/0")
        if old != here:
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, here))
