"""Mirrors run folders to MLflow, from a separate process.

No caller imports MLflow, so nothing that MLflow does can end or stall a run. One sweep over the folders, which sends
whatever has changed, is called a pass.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.console import warn
from orchestrator.tracking.process import MirrorProcess
from orchestrator.tracking.sources import is_behind, is_untracked, was_interrupted

__all__ = ["catch_up", "mirroring"]

_WAIT = 60.0
_INTERRUPTED_WAIT = 3.0


@contextmanager
def mirroring(root: Path) -> Iterator[None]:
    """Mirrors the runs at or below `root` while the block runs.

    The caller records the final status inside the block.
    """
    if is_untracked(root):
        yield
        return
    mirror = MirrorProcess([root], follow=True)
    interrupted = False
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        interrupted = True
        raise
    finally:
        mirror.finish(_INTERRUPTED_WAIT if interrupted or mirror.is_failing or was_interrupted(root) else _WAIT)


def catch_up(root: Path, wait: float, on_warning: Callable[[str], None] = warn) -> None:
    """Brings MLflow up to date with the runs at or below `root`, for at most `wait` seconds."""
    if is_behind([root]):
        MirrorProcess([root], follow=False, on_warning=on_warning).finish(wait)
