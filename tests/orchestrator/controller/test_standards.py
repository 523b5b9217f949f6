"""Environments of OpenEnv and of verifiers, through their own packages: `make test-standards`."""

import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import requests

from components.utils.processes import CODE_ROOT, child_environment
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder
from tests.runs import QUICK, command, wait_for

OPENENV, VERIFIERS = (CODE_ROOT / ".venv-standards" / name / "bin" for name in ("openenv", "verifiers"))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.standards,
    pytest.mark.skipif(not (OPENENV.exists() and VERIFIERS.exists()), reason="`make test-standards` installs them"),
]
RUN = [word for word in QUICK if word != "data=toy"] + ["run_dir=run"]

TASKSET = """
import verifiers.v1 as vf

__all__ = ["Digits"]


class Digit(vf.Task[vf.TaskData]):
    @vf.reward
    async def digits(self, trace: vf.Trace) -> float:
        return sum(map(str.isdigit, trace.last_reply)) / 4


class Digits(vf.Taskset[Digit, vf.TasksetConfig]):
    INFINITE = True

    def load(self):
        while True:
            self.count = getattr(self, "count", 0) + 1
            yield Digit(vf.TaskData(prompt=f"Say {self.count} digits."), self.config.task)
"""


@contextmanager
def echo_server():
    """The environment that `openenv init` makes. It pays 0.1 for each character of a message."""
    variables = child_environment({"PATH": str(OPENENV), "UV_OFFLINE": "1", "GRADIO_ANALYTICS_ENABLED": "False"})
    subprocess.run([OPENENV / "openenv", "init", "echo"], env=variables, check=True, capture_output=True)
    app = Path("echo/server/app.py")
    app.write_text(app.read_text().replace("max_concurrent_envs=1,", "max_concurrent_envs=256,"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        words = [
            OPENENV / "python",
            "-m",
            "uvicorn",
            "echo.server.app:app",
            "--fd",
            str(listener.fileno()),
            "--log-level=error",
        ]
        with subprocess.Popen(words, env=variables, pass_fds=[listener.fileno()]) as server:
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                assert requests.get(f"{url}/health", timeout=120).ok
                yield url
            finally:
                server.kill()


def test_openenvs_echo_environment_teaches_longer_messages(project):
    with echo_server() as url:
        words = ["env=openenv", f"env.url={url}", "env.observation=echoed_message", "steps=8", "eval.every=0"]
        words += ["episode.max_turns=2", "episode.max_turn_tokens=10", "batch.samples=8"]
        subprocess.run([OPENENV / "python", CODE_ROOT / "run.py", *RUN, *words], check=True)
    run = RunFolder(project / "run")
    first, *_, last = run.metrics()[1:]
    assert last["reward/mean"] > first["reward/mean"] + 0.3 and last["score/unscored"] == 0
    line = next(read_lines(run.rollouts_file))
    assert (
        line["prompt"] == "Echo environment ready!"
        and line["turns"][0]["observation"] == line["turns"][0]["reply"].strip()
    )


def test_a_verifiers_taskset_trains_on_its_own_rewards(project):
    Path("digits.py").write_text(TASKSET)
    before = set(psutil.Process().children(recursive=True))
    words = ["env=verifiers", "env.taskset=digits", "env.runtime=subprocess", f"env.python={VERIFIERS / 'python'}"]
    words += ["data.problems=30", "steps=2", "batch.prompts=1", "eval.every=0", "sampling.max_tokens=4"]
    assert command(*RUN, *words) == 0
    run = RunFolder(project / "run")
    assert all(line["score/unscored"] == 0 and line["policy/gap"] < 1e-4 for line in run.metrics()[1:])
    assert any(line["optim/grad_norm"] > 0 and line["env/digits"] == line["reward/mean"] for line in run.metrics()[1:])
    assert all(line["reward"] == sum(map(str.isdigit, line["response"])) / 4 for line in read_lines(run.rollouts_file))
    wait_for(lambda: set(psutil.Process().children(recursive=True)) <= before, 20)
