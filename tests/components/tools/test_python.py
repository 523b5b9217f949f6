import threading
from contextlib import closing

import psutil
import pytest

from components.sandbox.spec import Sandbox
from components.tools.base import ToolError
from components.tools.python import Python
from components.types import StopReason
from tests.components.tools.playing import play, started
from tests.sandbox import needs_sandbox

pytestmark = needs_sandbox


def sessions():
    def is_session(process):
        try:
            return "session" in process.cmdline()
        except psutil.Error:
            return False

    return list(filter(is_session, psutil.Process().children(recursive=True)))


@pytest.fixture
def python():
    with closing(Python().copy()) as tool:
        yield tool
    assert not sessions()


def test_it_starts_on_first_use_and_keeps_its_state_through_errors_and_threads(python, tmp_path):
    assert not sessions()
    starter = threading.Thread(target=python.call, args=[" x = 6\nopen('note', 'w').write('kept')"])
    starter.start()
    starter.join()
    with pytest.raises(ToolError, match=r"ZeroDivisionError: division by zero \(line 2\)\n.*\nearly"):
        python.call("\nprint('early')\n1 / 0")
    with pytest.raises(ToolError, match="SyntaxError"):
        python.call("def")
    assert python.call("exit()") == "(nothing was printed)"
    assert python.call("import os\nif os.fork(): os.wait()") == "(nothing was printed)"
    assert python.call("\n  print(open('note').read(), end=' ')\n  x * 7\n") == "kept 42"
    assert len(python.call("print('x' * 300_000)")) == 300_000
    assert python.call(f"os.path.exists({str(tmp_path)!r})") == "False"


def test_a_loop_a_crash_and_a_flood_are_observations_and_cost_only_their_own_state():
    harms = {
        "while True: pass": "ran for more than 1.5 s",
        "import os; os.abort()": "ended its sandbox",
        "while True: print('x' * 9999)": "printed more than 1024 kB",
        "y = bytearray(1 << 40)": "MemoryError",
        "import subprocess; y = subprocess.Popen(['sleep', '600'])": "nothing was printed",
    }
    scripts = [["<py>x = 1</py>", f"<py>{code}</py>", "<py>'x' in dir()</py>", "Done."] for code in harms]
    with started({"py": Python(Sandbox(timeout=1.5))}, format="tags", result="{result}") as env:
        episodes = play(env, *scripts)
        assert not sessions()
    for episode, words in zip(episodes, harms.values(), strict=True):
        assert words in episode.exchanges[1].observed
        assert (episode.stop_reason, episode.outcome.reward) == (StopReason.STOP, 0)
    assert [episode.exchanges[2].observed for episode in episodes] == ["False", "False", "False", "True", "True"]


def test_an_episode_that_runs_out_of_time_takes_its_running_code_along():
    with started({"py": Python(Sandbox(timeout=600))}, format="tags") as env:
        (episode,) = play(env, ["<py>import time; time.sleep(600)</py>"], timeout=0.7)
        assert episode.stop_reason == StopReason.TIME
        assert not sessions()
