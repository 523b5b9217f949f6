"""Components as a user would write them, named by `_target_` in tests."""

import os
import random
import signal
import time
import zlib
from pathlib import Path

import baton
from components.types import Score


class Drifting:
    """A reward with state, which also draws from Python's global generator."""

    def __init__(self):
        self.calls = 0

    def __call__(self, response):
        self.calls += 1
        return random.random() + self.calls % 3

    def state_dict(self):
        return {"calls": self.calls}

    def load_state_dict(self, state):
        self.calls = state["calls"]


def constant(response):
    return 0.2


def length(response):
    return len(response)


def broken(response):
    raise ConnectionError("the judge is down")


def sometimes_broken(episode):
    if episode.seed % 4 == 0:
        raise ConnectionError("the judge is down")
    return 1.0


def hangs_on_request(episode):
    """In the step after the one that the file `hang` names, makes the file `hanging` and never returns."""
    if Path("hang").exists() and episode.versions[-1] >= int(Path("hang").read_text()):
        Path("hanging").touch()
        time.sleep(3600)
    return episode.seed % 2


class SignalsOnce(baton.Loss):
    """Adds nothing. Sends SIGTERM at the call that the file `signal_at` names, and deletes the file."""

    vanishes_without_advantage = metrics_vanish_too = True

    def __init__(self):
        self.calls = 0

    def __call__(self, tokens):
        self.calls += 1
        if Path("signal_at").exists() and self.calls == int(Path("signal_at").read_text()):
            Path("signal_at").unlink()
            os.kill(os.getpid(), signal.SIGTERM)
        return baton.Term(0 * tokens.logprobs)


class NanFrom(baton.Loss):
    def __init__(self, first: int, last: int = 10**6):
        self.calls, self.bad = 0, range(first, last + 1)

    def __call__(self, tokens):
        self.calls += 1
        return baton.Term(tokens.logprobs * (float("nan") if self.calls in self.bad else 0.0))


class Greedy(baton.Loss):
    """Asks for more memory than any machine has."""

    def __call__(self, tokens):
        return baton.Term(tokens.logprobs.new_empty(2**58))


class Unsavable(Drifting):
    def state_dict(self):
        return {"calls": self.calls, "anything": Drifting()}


def lucky(response, answer):
    """Right for the answer, and by luck for others, with odds that depend on the task. So pass rates vary."""
    correct = response == answer or zlib.crc32((response + answer).encode()) % (2 + int(answer[-1])) == 0
    steps = tuple((end, end % 3 / 2) for end in range(1, len(response) + 1))
    return Score(float(correct), correct, steps=steps)
