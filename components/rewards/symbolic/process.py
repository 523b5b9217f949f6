"""One worker process, as its parent sees it."""

import contextlib
import json
import os
import selectors
import signal
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from enum import StrEnum

from components.rewards.answers.comparison import Question
from components.types import Failure
from components.utils.processes import start_module

_MODULE = "components.rewards.symbolic.worker"
_START_SECONDS = 300.0
# Native code meets the end of the stack or of the memory limit with one of these.
_BLOW_UPS = (-signal.SIGSEGV, -signal.SIGABRT)
# SymPy walks sets, so its path depends on the hash seed.
_ENVIRONMENT = {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Reply(StrEnum):
    READY = "ready"
    EQUAL = "equal"
    DIFFERENT = "different"
    TOO_LARGE = "too-large"


@dataclass(frozen=True, slots=True)
class Limits:
    seconds: float
    memory_mb: int


@dataclass(frozen=True, slots=True)
class Verdict:
    equal: bool
    failure: Failure | None = None
    detail: str = ""


class StartError(Exception):
    """A worker did not come up, and the next one is unlikely to."""


class WorkerProcess:
    """A worker that starts at the first question, and again after one that broke it.

    One thread asks, and any may `retire` it.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._retired = False

    def ask(self, question: Question) -> Verdict:
        process = self._process if self._process and self._process.poll() is None else self._start()
        assert process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # it shows as the end of the replies
            process.stdin.write(json.dumps([question.reference, question.answer]).encode() + b"\n")
        seconds = self._limits.seconds
        has_reference = _receive(process, seconds) == Reply.READY
        reply = _receive(process, seconds) if has_reference else None
        if reply in (Reply.EQUAL, Reply.DIFFERENT):
            return Verdict(reply == Reply.EQUAL)

        status = _exit_status(process) if reply == "" or not has_reference else None
        self.stop()
        if reply == Reply.TOO_LARGE or (has_reference and status in _BLOW_UPS):
            return Verdict(False, Failure.TIMEOUT, "the answer is too large to evaluate")
        if status is not None:
            return Verdict(False, Failure.ERROR, f"the math worker died with exit status {status}")
        if not has_reference:
            return Verdict(False, Failure.ERROR, f"the reference {question.reference} was not read in {seconds:g} s")
        return Verdict(False, Failure.TIMEOUT, f"the answer could not be compared in {seconds:g} s")

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with process:  # closes the pipes and waits
                process.kill()

    def retire(self) -> None:
        """Kill the process, and start no other."""
        with self._lock:
            self._retired = True
            if process := self._process:
                process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        self.stop()
        with tempfile.TemporaryFile() as errors:
            with self._lock:
                if self._retired:
                    raise StartError("the reward was closed")
                process = self._process = start_module(
                    _MODULE,
                    str(self._limits.memory_mb),
                    environment=_ENVIRONMENT,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    bufsize=0,
                )
            deadline = time.monotonic() + _START_SECONDS
            # A site's start-up files may print before the worker takes its output over.
            while reply := _receive(process, deadline - time.monotonic()):
                if reply.endswith(Reply.READY):
                    return process
            self.stop()
            errors.seek(0)
            lines = errors.read().decode(errors="replace").strip().splitlines()
        raise StartError(lines[-1] if lines else f"exit status {process.returncode}")


def _receive(process: subprocess.Popen[bytes], seconds: float) -> str | None:
    """The next line; empty if the process has ended, and None if it takes too long."""
    assert process.stdout is not None
    deadline = time.monotonic() + seconds
    line = b""
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while not line.endswith(b"\n"):
            if not selector.select(max(0.0, deadline - time.monotonic())):
                return None
            if not (byte := os.read(process.stdout.fileno(), 1)):
                return ""
            line += byte
    return line.decode(errors="replace").strip() or "(blank)"


def _exit_status(process: subprocess.Popen[bytes]) -> int | None:
    try:
        return process.wait(timeout=1)
    except subprocess.TimeoutExpired:
        return None
