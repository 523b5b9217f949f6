"""The interface and the bookkeeping that all executors share."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from components.errors import RunError
from orchestrator.console import console
from orchestrator.runs import attempts
from orchestrator.runs.folder import RunFolder, Status


class Executor(ABC):
    """Runs each run that it is given until the run has ended, with at most `parallel` of them at a time."""

    def __init__(self, root: Path, parallel: int) -> None:
        self.root, self.parallel = root, parallel
        self.waiting: deque[RunFolder] = deque()
        self.running: list[RunFolder] = []
        self._is_over: dict[RunFolder, bool] = {}

    def add(self, runs: Iterable[RunFolder]) -> bool:
        """Queues the runs that the executor does not know yet, and returns whether there were any."""
        new = [run for run in runs if run not in self._is_over]
        for run in new:
            self._is_over[run] = False
            if self._was_started_earlier(run):
                self.running.append(run)
            elif attempts.is_over(run):
                self._is_over[run] = True
            else:
                self.waiting.append(run)
        return bool(new)

    def is_over(self, run: RunFolder) -> bool:
        return self._is_over.get(run, False)

    def has_free_slot(self) -> bool:
        return len(self.waiting) + len(self.running) < self.parallel

    def is_empty(self) -> bool:
        return not (self.waiting or self.running)

    def start_waiting(self) -> None:
        while self.waiting and len(self.running) < self.parallel and self._can_start(self.waiting[0]):
            self.running.append(run := self.waiting.popleft())
            if attempts.is_over(run):
                self._end(run)
            else:
                self._start(run)

    def log_event(self, run: RunFolder | None, event: str) -> None:
        name = "" if run is None or run.path == self.root else f"{run.path.relative_to(self.root)}  "
        with suppress(OSError):  # The terminal may be gone.
            console().print(f"{datetime.now():%H:%M:%S}  {name}{event}")

    @abstractmethod
    def poll(self) -> None:
        """Waits briefly, and then handles the runs whose process or job has ended."""

    @abstractmethod
    def close(self, status: Status, reason: str) -> None:
        """Cleans up when the driver exits with this status."""

    def _was_started_earlier(self, run: RunFolder) -> bool:
        """Returns whether an earlier driver may have started the run, so that it must not be started again."""
        return False

    @abstractmethod
    def _can_start(self, run: RunFolder) -> bool: ...

    @abstractmethod
    def _start(self, run: RunFolder) -> None: ...

    def _end(self, run: RunFolder) -> None:
        self.running.remove(run)
        self._is_over[run] = True
        status, reason = run.status()
        self.log_event(run, f"{status}: {reason.splitlines()[0]}" if reason else status)

    def _requeue(self, run: RunFolder) -> None:
        self.running.remove(run)
        self.waiting.appendleft(run)

    def _retry(self, run: RunFolder, cause: str, retries: int, *, is_own_fault: bool = True) -> None:
        """Requeues a run whose process has ended, unless the run is over or has used up its retries."""
        if not attempts.is_over(run) and attempts.needs_the_user(record := run.record()):
            self.running.remove(run)
            run.set_status(Status.STOPPED, record["reason"])
            raise RunError(record["reason"])
        if attempts.is_over(run) or not attempts.try_again(run, cause, retries, is_own_fault=is_own_fault):
            self._end(run)
        else:
            self.log_event(run, f"goes on from its last checkpoint: {cause}")
            self._requeue(run)
