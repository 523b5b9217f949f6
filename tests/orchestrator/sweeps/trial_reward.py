"""A user's reward, copied into each test's project, through which a test steers real trainers."""

import os
import signal
import time
from pathlib import Path

import baton


class Steered(baton.Reward):
    """About `level` plus `extra`, with a little on top that depends on the response, so that there is a gradient.

    While the project has a file `pause`, each batch waits the seconds that it names; with `deaf`, no signal is heard.
    """

    def __init__(self, level: float = 0.0, extra: float = 0.0, wait: float = 0.0, fault: str = "none") -> None:
        self.level, self.extra, self.wait, self.fault = level, extra, wait, fault

    def score(self, episodes):
        if self.fault == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        time.sleep(self.wait)
        if Path("pause").exists():
            seconds, *deaf = Path("pause").read_text().split() or ["0"]
            Path("paused").write_text(seconds)
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() if deaf else [])
            time.sleep(float(seconds))
        return [
            baton.Score(self.level + self.extra + 1e-4 * (sum(episode.response.encode()) % 7)) for episode in episodes
        ]
