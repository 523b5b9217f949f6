import pytest

from components.errors import RunError
from orchestrator.runs.folder import RunFolder
from tests.runs import start, wait_for


def test_a_folder_is_held_for_as_long_as_its_process_lives(project):
    run = RunFolder(project / "run")
    process = start(run.path, "steps=100000")
    try:
        wait_for(run.metrics)
        with pytest.raises(RunError, match="Another process is training"), run.hold(wait=0):
            pass
        assert run.status()[0] == "running"
    finally:
        process.kill()
        process.join()
    with run.hold(wait=0):
        assert run.record()["status"] == "running"
