"""A supervised command leaves no process behind, whoever ends first."""

import subprocess
import sys

import psutil
import pytest

from components.utils.processes import child_environment, stop_supervised, supervised
from tests.engines import alive
from tests.runs import wait_for

STUBBORN_SERVER = ["sh", "-c", "trap '' TERM; sleep 600 & echo $$ $!; wait"]
"""It ignores SIGTERM, as does its child. It prints the ids of both."""


def started(process):
    return [psutil.Process(int(pid)) for pid in process.stdout.readline().split()]


@pytest.mark.parametrize("ending", ["stopped", "command killed", "supervisor killed"])
def test_nothing_is_left_of_a_command(ending):
    with subprocess.Popen(supervised(STUBBORN_SERVER), stdout=subprocess.PIPE, start_new_session=True) as supervisor:
        server, child = started(supervisor)
        if ending == "command killed":
            server.kill()
        else:
            if ending == "supervisor killed":
                supervisor.kill()
            stop_supervised(supervisor, 60)
        wait_for(lambda: not alive([server, child]))


def test_a_killed_parent_leaves_no_process_and_no_scratch_folder(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    program = (
        "import subprocess; from components.utils.processes import supervised\n"
        f"subprocess.run(supervised({STUBBORN_SERVER!r}, scratch={str(scratch)!r}))"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, env=child_environment()) as parent:
        server, child = started(parent)
        parent.kill()
    wait_for(lambda: not alive([server, child]))
    assert not scratch.exists()
