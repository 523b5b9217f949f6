"""Python in the sandbox."""

import contextlib
import resource
import threading
from collections.abc import Sequence
from typing import Self

from components.sandbox.process import LimitExceeded, SandboxProcess, StartFailed
from components.sandbox.runner import Runner
from components.sandbox.spec import Sandbox
from components.tools.base import Tool, ToolError, ToolOutage
from components.types import Task

_OPEN_FILES = 8192
_LOST = "Python starts afresh, without its variables and files."


class Python(Tool):
    """Runs Python. An episode's first call starts its sandbox, and the limits are for each call."""

    def __init__(self, sandbox: Sandbox = Sandbox()) -> None:  # noqa: B008
        self._runner = Runner(sandbox)
        self._process: SandboxProcess | None = None
        self._calling, self._is_closed = threading.Lock(), False
        self._turn = threading.Semaphore(sandbox.workers) if sandbox.workers else contextlib.nullcontext()

    def copy(self) -> Self:
        other = type(self)(self._runner.sandbox)
        other._turn = self._turn
        return other

    def check(self, tasks: Sequence[Task]) -> None:
        self._runner.require()

    def start(self) -> None:
        """Check the sandbox, and raise the limit on open files: each episode holds three pipes, and 1024 is usual."""
        self._runner.require()
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, _OPEN_FILES) if hard > 0 else _OPEN_FILES, hard))

    def call(self, code: str) -> str:
        """Runs Python and gives what it prints. Variables are kept from one call to the next."""
        with self._turn, self._calling:
            process = self._started()
            try:
                problems = [str(reply) for reply in process.ask({"code": code}) if reply]
            except (LimitExceeded, StartFailed) as error:
                # Both are the model's fault: only its earlier code can have ended a sandbox that had started.
                printed = process.printed()
                self._stop()
                raise ToolError(f"{error}. {_LOST}{_after(printed)}") from None
            if problems:
                raise ToolError(problems[0] + _after(process.printed()))
            return process.printed().rstrip() or "(nothing was printed)"

    def close(self) -> None:
        self._is_closed = True
        if process := self._process:
            process.interrupt()
        with self._calling:
            self._stop()

    def _started(self) -> SandboxProcess:
        try:
            self._process = self._process or (None if self._is_closed else self._runner.start("session"))
        except StartFailed as error:
            raise ToolOutage(f"the sandbox did not start: {error}") from None
        if self._is_closed or not self._process:
            raise ToolOutage("its episode has ended")
        return self._process

    def _stop(self) -> None:
        self._process = None
        self._runner.close()


def _after(printed: str) -> str:
    return f"\nBefore that it printed:\n{printed.rstrip()}" if printed.strip() else ""
