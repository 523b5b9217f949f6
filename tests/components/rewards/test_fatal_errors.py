"""What a reward raises that must end the run, however the reward is run."""

import asyncio
import io
import pdb
import sys
import traceback
from bdb import BdbQuit

import pytest

from components.errors import RunError
from components.rewards.base import Reward
from components.rewards.functions.custom import as_reward
from components.rewards.scoring.scorer import Scorer
from components.rewards.sum import SumReward
from components.rewards.verifiers import NoVerifier
from components.types import Episode, Failure, Score, Task
from components.utils.threads import in_threads


class Abort(BaseException):
    pass


def plain(work):
    return lambda response: work()


def coroutine(work):
    async def reward(response):
        return work()

    return reward


def in_a_task(work):
    async def reward(response):
        return await asyncio.create_task(coroutine(work)(response))

    return reward


def trl(work):
    return lambda completions, **kwargs: [work() for _ in completions]


def threaded(work):
    class Threaded(Reward):
        def score(self, episodes):
            return in_threads(lambda episode: Score(work()), episodes, 1)

    return Threaded()


def in_a_sum(work):
    return SumReward({"own": plain(work)})


WAYS = pytest.mark.parametrize("way", [plain, coroutine, in_a_task, trl, threaded, in_a_sum])


def scores(reward, count=3):
    episodes = [Episode(Task("t", "?"), response="r") for _ in range(count)]
    Scorer(as_reward(reward), NoVerifier()).score(episodes)
    return [episode.score for episode in episodes]


@WAYS
@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt, asyncio.CancelledError, Abort])
def test_an_exit_reaches_the_caller_with_the_users_frame(way, kind):
    def users_code():
        raise kind

    with pytest.raises(kind) as raised:
        scores(way(users_code))
    assert "users_code" in [frame.name for frame in traceback.extract_tb(raised.value.__traceback__)]
    assert [score.reward for score in scores(way(lambda: 1.0))] == [1.0] * 3


@WAYS
def test_an_ordinary_exception_is_a_scoring_failure(way):
    assert {score.failure for score in scores(way(lambda: next(iter(()))))} == {Failure.ERROR}


@pytest.fixture
def debugger(monkeypatch):
    """Makes `breakpoint()` open a real pdb that reads the given commands. Returns what each one printed."""

    def typing(commands):
        outputs = []

        def hook():
            outputs.append(io.StringIO())
            session = pdb.Pdb(stdin=io.StringIO(commands), stdout=outputs[-1], nosigint=True, readrc=False)
            session.set_trace(sys._getframe(1))

        monkeypatch.setattr(sys, "breakpointhook", hook)
        return outputs

    return typing


def debugged():
    value = 0.25
    breakpoint()
    return value


@WAYS
def test_a_breakpoint_shows_the_rewards_variables_and_continues(way, debugger):
    outputs = debugger("p value * 2\nc\n")
    assert [score.reward for score in scores(way(debugged))] == [0.25] * 3
    assert ["0.5" in output.getvalue() for output in outputs] == [True] * 3


@pytest.mark.parametrize("way", [plain, coroutine, trl, threaded, in_a_sum])
def test_quitting_the_debugger_ends_the_run_without_another_prompt(way, debugger):
    outputs = debugger("q\n")
    with pytest.raises(RunError, match="debugger was quit") as raised:
        scores(way(debugged))
    assert isinstance(raised.value.__cause__, BdbQuit)
    assert len(outputs) == 1
