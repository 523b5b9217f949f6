"""Locks that say which process works in a folder. The system frees one however its process ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from components.errors import RunError


@contextmanager
def locked(file: Path, wait: float, refusal: str) -> Iterator[None]:
    lock = FileLock(file)
    try:
        lock.acquire(timeout=wait)
    except Timeout:
        raise RunError(refusal) from None
    try:
        yield
    finally:
        lock.release()


def is_locked(file: Path) -> bool:
    try:
        with locked(file, wait=0.1, refusal=""):  # The short wait rides out another reader's probe.
            return False
    except (RunError, OSError):  # In someone else's folder, the record is all that there is to go by.
        return True
