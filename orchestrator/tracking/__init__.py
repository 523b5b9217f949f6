"""The MLflow mirror: it reads run folders and writes MLflow, in a process of its own.

So no caller imports MLflow, and nothing that MLflow does can end or stall a run.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.console import warn
from orchestrator.tracking.process import MirrorProcess
from orchestrator.tracking.sources import is_behind, is_untracked, was_interrupted

__all__ = ["catch_up", "mirroring"]

_WAIT = 60.0
_HURRIED_WAIT = 3.0


@contextmanager
def mirroring(root: Path) -> Iterator[None]:
    """Keep the run at `root`, or all runs below it, mirrored. Record the final status before leaving the block."""
    if is_untracked(root):
        yield
        return
    mirror = MirrorProcess([root], follow=True)
    hurried = False
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        hurried = True
        raise
    finally:
        mirror.finish(_HURRIED_WAIT if hurried or mirror.is_failing or was_interrupted(root) else _WAIT)


def catch_up(root: Path, wait: float, on_warning: Callable[[str], None] = warn) -> None:
    """Bring MLflow up to date with the runs at or below `root`, for at most `wait` seconds."""
    if is_behind([root]):
        MirrorProcess([root], follow=False, on_warning=on_warning).finish(wait)
