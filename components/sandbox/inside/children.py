"""Running a model's code in a child process that has no pipe to the trainer."""

import contextlib
import os
import resource
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, BinaryIO


@contextlib.contextmanager
def child(
    work: Callable[[BinaryIO, BinaryIO], object], settings: Mapping[str, Any]
) -> Iterator[tuple[BinaryIO, BinaryIO, int]]:
    """Fork, and run `work` with a pipe from and a pipe to this process. Yield their other ends and the child's id."""
    (down_read, down_write), (up_read, up_write) = os.pipe(), os.pipe()
    if not (pid := os.fork()):
        code = 1
        try:
            for number in {*range(3, resource.getrlimit(resource.RLIMIT_NOFILE)[0])} - {down_read, up_write}:
                with contextlib.suppress(OSError):
                    os.close(number)
            with os.fdopen(down_read, "rb") as down, os.fdopen(up_write, "wb") as up:
                work(down, up)
            code = 0
        finally:
            with contextlib.suppress(Exception):
                sys.stdout.flush()
            os._exit(code)
    os.close(down_read)
    os.close(up_write)
    try:
        with os.fdopen(up_read, "rb") as up, os.fdopen(down_write, "wb", buffering=0) as down:
            yield up, down, pid
    finally:
        # -1 is every process in the sandbox but this one and the init process.
        with contextlib.suppress(ProcessLookupError):
            if settings["contained"] and os.getppid() == 1:
                os.kill(-1, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            if not os.waitpid(pid, os.WNOHANG)[0]:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
