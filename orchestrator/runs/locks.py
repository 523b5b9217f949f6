"""File locks that let one process at a time work in a folder. The system releases a lock when its process ends."""

import errno
import fcntl
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from components.errors import RunError
from orchestrator.runs.files import writing_to

_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_LOCAL_LOCK_OPTIONS = {"localflock", "nolock", "local_lock=flock", "local_lock=all"}
"""The mount options of Lustre and NFS under which a lock is not visible to other machines."""
_REMEDY = "Use a folder on another file system, or have this one mounted with working locks (on Lustre, `flock`)."


def why_no_locks(folder: Path) -> str | None:
    """Tries a lock in the folder or its nearest existing parent, and returns a message if locks do not work."""
    nearest = _nearest_existing(folder)
    with suppress(OSError), tempfile.TemporaryFile(dir=nearest) as file:  # A read-only folder is reported elsewhere.
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in _UNSUPPORTED:
                return (
                    f"The file system of {nearest} has no `flock` locks ({error.strerror}), "
                    f"so nothing would keep two processes from writing one run. {_REMEDY}"
                )
    return None


def why_locks_are_local(folder: Path) -> str | None:
    """Returns a warning if the folder is mounted so that its locks are not visible to other machines."""
    nearest = _nearest_existing(folder).resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if nearest.is_relative_to(mount.mountpoint)]
    innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    if not innermost or not (options := _LOCAL_LOCK_OPTIONS.intersection(innermost.opts.split(","))):
        return None
    return (
        f"{innermost.mountpoint} is mounted with `{min(options)}`, so its locks hold on one machine only: processes "
        f"on two machines could write one run, and a run on another machine looks as if it had ended. {_REMEDY}"
    )


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder.absolute(), *folder.absolute().parents) if path.is_dir())


@contextmanager
def locked(file: Path, wait: float, refusal: str) -> Iterator[None]:
    """Holds the lock, or raises `refusal` as a `RunError` after `wait` seconds. With `wait=-1` it waits forever."""
    if problem := why_no_locks(file.parent):
        raise RunError(problem)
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
    """Returns whether a process holds the lock. It writes nothing, so it works in a read-only folder too."""
    for pause in (0.0, 0.1):  # Its owner may be dying at this moment.
        time.sleep(pause)
        try:
            with file.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except OSError as error:
            if error.errno not in _UNSUPPORTED:  # It is held, or we may not open it and must assume so.
                continue
        return False
    return True
