"""The math reward's real worker processes: deadlines, deaths, signals, and what they never evaluate."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from components.rewards.math import MathReward
from components.rewards.symbolic import process
from components.types import Episode, Failure, Task
from components.utils.processes import CODE_ROOT, GROUP_SIGNALS

EASY = Episode(Task("easy", "", r"2\sqrt{2}"), response=r"\boxed{\sqrt{8}}")
WRONG = Episode(Task("wrong", "", r"2\sqrt{2}"), response=r"\boxed{\sqrt{7}}")
ENDLESS = Episode(Task("endless", "", "1"), response=r"\boxed{9^{9^{9^{9}}}}")


def workers(parent: int | None = None) -> list[psutil.Process]:
    children = psutil.Process(parent).children()
    return [child for child in children if child.status() == "zombie" or "symbolic.worker" in " ".join(child.cmdline())]


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def wait_until_busy(worker: psutil.Process) -> None:
    idle = worker.cpu_times().user
    wait_until(lambda: worker.cpu_times().user > idle + 0.3)


def start_python(code: str) -> subprocess.Popen[str]:
    return subprocess.Popen([sys.executable, "-c", code], cwd=CODE_ROOT, stdout=subprocess.PIPE, text=True)


@pytest.fixture
def reward() -> Iterator[MathReward]:
    reward = MathReward(timeout=60, workers=1)
    yield reward
    reward.close()


def test_plain_numbers_need_no_worker_and_no_heavy_import() -> None:
    program = start_python("""
import sys, psutil
from components.rewards import format, random, sum, verifiers
from components.rewards.scoring import scorer
from components.types import Episode, Task
episodes = [Episode(Task("t", "", "7"), response=text) for text in ("3 + 4 = 7", "37", "7x\\ufffd", "7x", "7^")]
judge = scorer.Scorer(random.RandomReward(), verifiers.AutoVerifier())
judge.score(episodes)
print([episode.score.correct for episode in episodes], psutil.Process().children())
print(sys.modules.keys() & {"torch", "sympy", "math_verify", "hydra", "omegaconf", "orchestrator"})
""")
    assert program.communicate()[0] == "[True, False, False, False, False] []\nset()\n"


def test_an_endless_answer_is_wrong_and_its_worker_is_replaced() -> None:
    # About as long as a worker takes to start, which must not count.
    reward = MathReward(timeout=1, workers=1)
    try:
        assert reward.score([EASY])[0].reward == 1
        [first] = workers()
        with ThreadPoolExecutor(1) as thread:
            endless, easy = thread.submit(reward.score, [ENDLESS, EASY]).result()
        assert (endless.reward, endless.correct, endless.failure) == (0.0, False, Failure.TIMEOUT)
        assert (easy.reward, easy.failure) == (1.0, None)
        assert not first.is_running()
    finally:
        reward.close()
    assert workers() == []


def test_a_worker_that_dies_leaves_its_episode_unscored(reward: MathReward) -> None:
    reward.score([EASY])
    [worker] = workers()
    assert worker.rlimit(psutil.RLIMIT_AS)[0] == 2048 * 2**20
    with ThreadPoolExecutor(1) as thread:
        scoring = thread.submit(reward.score, [ENDLESS, EASY])
        wait_until_busy(worker)
        worker.kill()
        lost, easy = scoring.result()
    assert (lost.reward, lost.correct, lost.failure) == (None, None, Failure.ERROR)
    assert "exit status -9" in lost.detail
    assert easy.reward == 1


def test_an_answer_too_deep_to_parse_is_wrong(reward: MathReward) -> None:
    [result] = reward.score([Episode(EASY.task, response=r"\boxed{" + "-" * 990 + "2}")])
    assert (result.reward, result.failure) == (0.0, Failure.TIMEOUT)


def test_a_worker_that_cannot_start_scores_nothing(reward: MathReward, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(process, "_MODULE", "no_such_module")
    for result in reward.score([EASY, WRONG]):
        assert (result.reward, result.failure) == (None, Failure.ERROR)
        assert "No module named no_such_module" in result.detail


def test_threads_score_alike_and_signals_do_not_disturb_them(reward: MathReward) -> None:
    with ThreadPoolExecutor(4) as threads:
        batches = threads.map(reward.score, [[EASY, WRONG], [WRONG, EASY]] * 2)
        wait_until(workers)
        [worker] = workers()
        for number in GROUP_SIGNALS:  # while it starts
            worker.send_signal(number)
        assert [[result.reward for result in batch] for batch in batches] == [[1, 0], [0, 1]] * 2
    for number in GROUP_SIGNALS:
        worker.send_signal(number)
    assert [result.reward for result in reward.score([EASY, WRONG])] == [1, 0]
    assert workers() == [worker]
    assert pickle.loads(pickle.dumps(reward)).accept == "any"


class Stop(BaseException):
    pass


@pytest.mark.parametrize("moment", ["starting", "comparing"])
def test_closing_after_an_interruption_leaves_no_process(reward: MathReward, moment: str) -> None:
    def stop(*_: object) -> None:
        raise Stop

    def interrupt() -> None:
        wait_until(workers)
        if moment == "comparing":
            wait_until_busy(workers()[0])
        os.kill(os.getpid(), signal.SIGUSR1)

    if moment == "comparing":
        reward.score([EASY])
    previous = signal.signal(signal.SIGUSR1, stop)
    try:
        with pytest.raises(Stop):
            threading.Thread(target=interrupt).start()
            reward.score([ENDLESS, EASY, WRONG])
    finally:
        signal.signal(signal.SIGUSR1, previous)
    reward.close()
    assert workers() == []


def test_a_busy_worker_dies_with_a_killed_parent() -> None:
    parent = start_python(r"""
from components.rewards.math import MathReward
from components.types import Episode, Task
reward = MathReward(timeout=600)
print(reward.score([Episode(Task("t", "", "8"), response="2^3")])[0].reward, flush=True)
reward.score([Episode(Task("t", "", "1"), response="9^{9^{9^{9}}}")])
""")
    with parent:
        try:
            assert parent.stdout is not None and parent.stdout.readline() == "1.0\n"
            [worker] = workers(parent.pid)
            wait_until_busy(worker)
        finally:
            parent.kill()
    try:
        wait_until(lambda: not worker.is_running() or worker.status() == "zombie")
    finally:
        if worker.is_running():
            worker.kill()


def test_the_worker_never_evaluates_text_as_python(tmp_path: Path) -> None:
    marker = tmp_path / "evaluated"
    program = start_python(rf"""
import sys, sympy
from components.rewards.symbolic.algebra import are_equal, parse
compiled = []
sys.addaudithook(lambda event, details: event == "compile" and compiled.append(str(details[0])))
print(are_equal(parse("1234.5x"), parse(r"\frac{{2469x}}{{2}}")), [code for code in compiled if "1234.5" in code])
for read in (parse, sympy.sympify):
    try:
        read("open({str(marker)!r}, 'w')")
    except Exception:
        pass
""")
    assert program.communicate()[0] == "True []\n"
    assert not marker.exists()
