"""Telling whether an agent's threads are all asleep."""

import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from components.envs.agents.thread_states import are_asleep

pytestmark = pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="only Linux shows threads' states")


@contextmanager
def running(code):
    with subprocess.Popen([sys.executable, "-uc", f"print()\n{code}"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process.pid
        finally:
            process.kill()


def test_a_thread_that_starts_while_the_others_are_looked_at_is_not_missed():
    with running("import time; time.sleep(600)") as sleeping, running("while True: pass") as busy:
        deadline = time.monotonic() + 60
        while not are_asleep(lambda: [sleeping]):
            assert time.monotonic() < deadline
        assert not are_asleep(lambda: [sleeping, busy])
        listings = iter([[sleeping], [sleeping, busy]])
        assert not are_asleep(lambda: next(listings))
