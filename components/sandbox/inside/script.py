"""Runs a program once for each input. What it should print never enters the sandbox."""

import atexit
import contextlib
import functools
import os
import random
import site
import sys
import tempfile
import threading
import types
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

from . import contest
from .children import child

contest.prepare()


def answer(message: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[str | None]:
    """What each run printed, or None where it failed."""
    most = settings["output_kb"] << 10
    for given in message["inputs"]:
        with child(functools.partial(_run, message["source"], given), settings) as (up, _, pid):
            printed = up.read(most + 1)
            failed = len(printed) > most or os.waitpid(pid, 0)[1]
        yield None if failed else printed.decode(errors="replace")


def _run(source: str, given: str, down: BinaryIO, up: BinaryIO) -> None:
    with tempfile.TemporaryFile() as file:  # Programs ask for its size, which a pipe does not have.
        file.write(given.encode())
        file.seek(0)
        os.dup2(file.fileno(), 0)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    os.dup2(up.fileno(), 1)
    site.setquit()
    random.seed(0)
    try:
        sys.modules["__main__"] = types.ModuleType("__main__")
        exec(source, vars(sys.modules["__main__"]))
    except SystemExit as ended:
        if ended.code:
            raise
    for thread in threading.enumerate():  # A common way to get a deeper stack.
        if thread is not threading.current_thread() and not thread.daemon:
            thread.join()
    atexit._run_exitfuncs()
    with contextlib.suppress(ValueError):
        sys.stdout.flush()
