"""`mirroring` and `catch_up`, with their real child process."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from orchestrator.runs.folder import Status
from orchestrator.tracking import catch_up, mirroring
from orchestrator.tracking.progress import Progress
from tests.orchestrator.tracking.folders import add_steps, make_run
from tests.orchestrator.tracking.probes import all_runs, curve, is_gone, mirror, mlflow_run, start_python, wait_until


def mirrors() -> list[psutil.Process]:
    children = (child for child in psutil.Process().children() if not is_gone(child))
    return [child for child in children if "orchestrator.tracking.worker" in child.cmdline()]


@pytest.mark.integration
def test_a_live_run_is_followed_through_signals_to_its_end(outputs: Path, capfd: pytest.CaptureFixture[str]) -> None:
    with mirroring(outputs / "a"):
        folder = make_run(outputs / "a", steps=1, status=Status.QUEUED)
        with folder.hold():
            folder.set_status(Status.RUNNING)
            wait_until(lambda: Progress.load(folder.path).stamp)
            (child,) = mirrors()
            assert child.nice() > psutil.Process().nice() or child.nice() == 19
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
                child.send_signal(number)
            add_steps(folder, [2])
            folder.set_status(Status.FINISHED)
    assert mirrors() == []
    assert capfd.readouterr() == ("", "")
    assert mlflow_run(folder).info.status == "FINISHED"
    assert curve(folder, "reward/mean") == [(1, 0.125), (2, 0.25)]


@pytest.mark.slow
def test_concurrent_mirrors_share_a_fresh_store_and_its_folders(
    project: Path, capfd: pytest.CaptureFixture[str]
) -> None:
    folders = [make_run(project / "outputs" / name) for name in "abc"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: catch_up(Path("outputs"), wait=120), range(2)))
    assert capfd.readouterr() == ("", "")
    assert {run.info.run_id for run in all_runs()} == {folder.record()["mlflow_run_id"] for folder in folders}
    assert [len(curve(folder, "reward/mean")) for folder in folders] == [3, 3, 3]
    assert [path.name for path in project.iterdir()] == ["outputs"]


@pytest.mark.parametrize("port", ["closed_port", "silent_port"])
def test_a_tracking_failure_never_ends_training(
    outputs: Path, port: str, request: pytest.FixtureRequest, capfd: pytest.CaptureFixture[str]
) -> None:
    address = request.getfixturevalue(port)
    folder = make_run(outputs / "a", config={"tracking": {"uri": f"http://me:hunter2@{address}"}})
    with mirroring(folder.path):
        add_steps(folder, [4])
    (warning,) = capfd.readouterr().err.splitlines()
    assert warning.startswith(f"Warning: MLflow is behind: http://***@{address} cannot be reached")
    assert "hunter2" not in warning
    assert mirrors() == []


def test_a_mirror_that_dies_or_stalls_costs_one_warning(outputs: Path, capfd: pytest.CaptureFixture[str]) -> None:
    folder = make_run(outputs / "a", status=Status.STOPPED)
    with mirroring(folder.path):
        mirrors()[0].kill()
    assert "the mirror ended with code -9" in capfd.readouterr().err
    with pytest.raises(ZeroDivisionError), mirroring(folder.path):
        mirrors()[0].suspend()
        raise ZeroDivisionError
    assert "the mirror needed more than 3 s" in capfd.readouterr().err
    assert mirrors() == []


def test_the_mirror_dies_with_its_parent() -> None:
    code = "from orchestrator.tracking import *; import pathlib\nwith mirroring(pathlib.Path('a')): print(); input()"
    with start_python(code, stdin=subprocess.PIPE) as parent:
        parent.stdout.readline()  # type: ignore[union-attr]
        (child,) = psutil.Process(parent.pid).children()
        parent.kill()
    wait_until(lambda: is_gone(child))


def test_catch_up_starts_nothing_when_all_is_mirrored_or_untracked(outputs: Path) -> None:
    make_run(outputs / "a")
    untracked = make_run(outputs / "b", config={"tracking": {"enabled": False}})
    mirror(outputs)
    assert len(all_runs()) == 1
    assert not list(untracked.path.glob(".mlflow*"))
    code = """
from pathlib import Path
from orchestrator.tracking import catch_up, mirroring
sys.addaudithook(lambda event, _: event == "subprocess.Popen" and print("started"))
catch_up(Path("outputs"), 60)
with mirroring(Path("outputs/b")):
    print("mlflow" in sys.modules)
"""
    assert start_python(code).communicate()[0] == "False\n"


def test_telemetry_is_off() -> None:
    code = """
def no_network(event, _):
    if event in ("socket.getaddrinfo", "socket.connect"):
        raise OSError("no network in this test")
sys.addaudithook(no_network)
import orchestrator.tracking.connection
from mlflow.telemetry import get_telemetry_client
print(get_telemetry_client())
"""
    # MLflow holds back under pytest and in CI, so the child must see the variables of neither.
    assert start_python(code, env={"PATH": os.environ["PATH"]}).communicate()[0] == "None\n"
