"""Looking at what the mirror has done."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from components.utils.processes import CODE_ROOT
from orchestrator.runs.folder import RunFolder
from orchestrator.tracking.stores import Store
from orchestrator.tracking.sync import mirror_once


def client(uri: str | None = None) -> Any:
    from orchestrator.tracking.connection import Connection

    return Connection(Store.choose(uri)).client


def mirror(*roots: Path) -> None:
    """One pass, in this process, that must succeed."""
    assert mirror_once(roots) == ""


def all_runs(uri: str | None = None) -> list[Any]:
    store = client(uri)
    return list(store.search_runs([experiment.experiment_id for experiment in store.search_experiments()]))


def mlflow_run(folder: RunFolder, uri: str | None = None) -> Any:
    return client(uri).get_run(folder.record()["mlflow_run_id"])


def curve(folder: RunFolder, key: str, uri: str | None = None) -> list[tuple[int, float]]:
    points = client(uri).get_metric_history(folder.record()["mlflow_run_id"], key)
    return sorted((point.step, point.value) for point in points)


def artifacts(run: Any, uri: str | None = None) -> dict[str, str]:
    store, run_id = client(uri), run.info.run_id
    names = [artifact.path for artifact in store.list_artifacts(run_id)]
    return {name: Path(store.download_artifacts(run_id, name)).read_text(encoding="utf-8") for name in names}


def start_python(code: str, **options: Any) -> subprocess.Popen[str]:
    prelude = f"import sys; sys.path.insert(0, {str(CODE_ROOT)!r})\n"
    return subprocess.Popen([sys.executable, "-u", "-c", prelude + code], text=True, stdout=subprocess.PIPE, **options)


def wait_until(condition: Callable[[], object], timeout: float = 120.0) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)


def is_gone(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
