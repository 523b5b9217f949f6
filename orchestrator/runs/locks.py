"""Locks that say which process works in a folder. The system frees one however its process ends."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from components.errors import RunError
from orchestrator.runs.files import writing_to


@contextmanager
def locked(file: Path, wait: float, refusal: str) -> Iterator[None]:
    """A `wait` of -1 has no end."""
    lock = FileLock(file)
    try:
        with writing_to(file.parent):
            lock.acquire(timeout=wait)
    except Timeout:
        raise RunError(refusal) from None
    try:
        yield
    finally:
        lock.release()


def is_locked(file: Path) -> bool:
    """This writes nothing, so it works in a read-only folder too."""
    for pause in (0.0, 0.1):  # Its owner may be dying at this moment.
        time.sleep(pause)
        try:
            with file.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except OSError:  # It is held, or so private that the record is all that there is to go by.
            continue
        return False
    return True
