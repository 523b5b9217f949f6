import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from orchestrator.tracking.stores import Store
from tests.orchestrator.tracking.probes import wait_until


@pytest.fixture(autouse=True)
def project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty working folder."""
    path = tmp_path / "project"
    path.mkdir()
    monkeypatch.chdir(path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return path


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory: pytest.TempPathFactory) -> Path:
    from orchestrator.tracking.connection import Connection

    file = tmp_path_factory.mktemp("empty") / "mlflow.db"
    Connection(Store(f"sqlite:///{file}"))
    return file


@pytest.fixture
def outputs(project: Path, empty_store: Path) -> Path:
    """`outputs/` with a store in it: a copy is seconds quicker than MLflow's migrations."""
    (project / "outputs").mkdir()
    shutil.copy(empty_store, project / "outputs")
    return project / "outputs"


@pytest.fixture(scope="module")
def remote(tmp_path_factory: pytest.TempPathFactory, empty_store: Path) -> Iterator[str]:
    """The address of a real `mlflow server`."""
    home = tmp_path_factory.mktemp("remote")
    shutil.copy(empty_store, home)
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--host", "127.0.0.1", "--port", str(port)]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    server = subprocess.Popen(
        [*command, "--backend-store-uri", f"sqlite:///{home}/mlflow.db"],
        cwd=home,
        env=os.environ | quiet | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )

    def is_up() -> bool:
        assert server.poll() is None, "mlflow server ended"
        with socket.socket() as caller:
            return caller.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(is_up)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@pytest.fixture
def closed_port() -> Iterator[str]:
    """Bound, so that nothing else takes it, but not listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def silent_port() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"
