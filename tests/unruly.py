"""Users' code that misbehaves from step 3 on, in the way that `how` names."""

import contextlib
import ctypes
import multiprocessing
import os
import re
import signal
import sys
import threading
import time
from pathlib import Path

import baton
from components.curricula.uniform import Uniform


def _spin_holding_the_gil():
    sum(range(10**15))


def _retry():
    while True:
        try:  # noqa: SIM105
            time.sleep(0.01)
        except BaseException:
            pass


def _retry_twice_over():
    while True:
        try:  # noqa: SIM105
            _retry()
        except BaseException:
            pass


def _deaf():
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    time.sleep(3600)


def _on_a_thread():
    (thread := threading.Thread(target=_spin_holding_the_gil, daemon=True)).start()
    thread.join()


def _end_a_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply_async(time.sleep, (60,))
        time.sleep(0.3)


def _swallow_once():
    with contextlib.suppress(BaseException):
        time.sleep(3600)


WAYS = {
    "exit": lambda: sys.exit(0),
    "next": lambda: next(iter(())),
    "regex": lambda: re.match(r"(a+)+$", "a" * 99 + "b"),
    "retry": _retry,
    "retry twice over": _retry_twice_over,
    "swallow once": _swallow_once,
    "deaf": _deaf,
    "native sleep": lambda: [ctypes.PyDLL(None).system(b"sleep 60"), time.sleep(3600)],
    "native spin": _spin_holding_the_gil,
    "thread": _on_a_thread,
    "pool": _end_a_pool,
    "breakpoint": lambda: breakpoint(),
}


def misbehave(how):
    """Only while the file `mended` is missing. The file `began` says that it has."""
    if not Path("mended").exists():
        Path("began").touch()
        WAYS[how]()


def reward(episode, how: str):
    if episode.versions[-1] >= 2 and not (how in ("pool", "breakpoint") and Path("began").exists()):
        misbehave(how)
    return episode.seed % 2


class OnTheRanks(baton.Reward):
    """Stands for a reward model that hangs on the second rank."""

    uses_rank_resources = True

    def score(self, episodes):
        import torch.distributed as dist

        if dist.get_rank() == 1 and episodes[0].versions[-1] >= 2:
            misbehave("retry")
        return [baton.Score(episode.seed % 2) for episode in episodes]


class RunsDry(Uniform):
    def draw(self, count):
        if self.epochs.drawn >= 2 * count:
            misbehave("next")
        return super().draw(count)


class Loss(baton.Loss):
    """Adds nothing. It misbehaves on that rank alone, in the optimiser step of that number."""

    def __init__(self, how: str, rank: int = 0, update: int = 3):
        self.how, self.rank, self.update, self.seeds = how, rank, update, set()

    def __call__(self, tokens):
        import torch.distributed as dist

        self.seeds.add(tokens.seed)
        if len(self.seeds) == self.update and (dist.get_rank() if dist.is_initialized() else 0) == self.rank:
            if self.how == "kill" and not Path("began").exists():
                Path("began").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            elif self.how != "kill":
                misbehave(self.how)
        return baton.Term(0 * tokens.logprobs)
