"""How many worker processes a reward starts by default. More than there are cores would make deadlines unreliable."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import psutil

_ONLY_SCORER = ContextVar("only_scorer", default=False)


@contextmanager
def scoring_alone(is_alone: bool) -> Iterator[None]:
    """Say whether this process is the only one on its machine that scores, as the controller is for most rewards."""
    token = _ONLY_SCORER.set(is_alone)
    try:
        yield
    finally:
        _ONLY_SCORER.reset(token)


def default_workers() -> int:
    """One for each of this rank's threads or, where it scores for several ranks, for each core that it may use.

    A single rank has a thread for each core, unless `hardware.threads` or OMP_NUM_THREADS leaves some to other runs.
    """
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE") or 1)
    if ranks > 1 and _ONLY_SCORER.get():
        return usable_cores()
    if torch := sys.modules.get("torch"):
        return int(torch.get_num_threads())
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return max(1, int(limit) if limit.isdecimal() else usable_cores() // ranks)


def usable_cores() -> int:
    """The physical cores that this process may run on."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)
