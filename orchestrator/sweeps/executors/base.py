"""A executor sees each run that it is given to its end, a limited number at a time."""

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
    def __init__(self, root: Path, parallel: int) -> None:
        self.root, self.parallel = root, parallel
        self.waiting: deque[RunFolder] = deque()
        self.running: list[RunFolder] = []
        self._is_over: dict[RunFolder, bool] = {}

    def take(self, runs: Iterable[RunFolder]) -> bool:
        """Returns whether any of them was new."""
        new = [run for run in runs if run not in self._is_over]
        for run in new:
            self._is_over[run] = False
            if self._is_under_way(run):
                self.running.append(run)
            elif attempts.is_over(run):
                self._is_over[run] = True
            else:
                self.waiting.append(run)
        return bool(new)

    def is_over(self, run: RunFolder) -> bool:
        return self._is_over.get(run, False)

    def has_room(self) -> bool:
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

    def say(self, run: RunFolder | None, news: str) -> None:
        name = "" if run is None or run.path == self.root else f"{run.path.relative_to(self.root)}  "
        with suppress(OSError):  # The terminal may be gone.
            console().print(f"{datetime.now():%H:%M:%S}  {name}{news}")

    @abstractmethod
    def poll(self) -> None:
        """Wait for a moment or for news, and then see to the runs whose process has ended."""

    @abstractmethod
    def close(self, status: Status, reason: str) -> None:
        """The driver is leaving, with this status."""

    def _is_under_way(self, run: RunFolder) -> bool:
        """Whether an earlier driver may have started it."""
        return False

    @abstractmethod
    def _can_start(self, run: RunFolder) -> bool: ...

    @abstractmethod
    def _start(self, run: RunFolder) -> None: ...

    def _end(self, run: RunFolder) -> None:
        self.running.remove(run)
        self._is_over[run] = True
        status, reason = run.status()
        self.say(run, f"{status}: {reason.splitlines()[0]}" if reason else status)

    def _put_back(self, run: RunFolder) -> None:
        self.running.remove(run)
        self.waiting.appendleft(run)

    def _retry(self, run: RunFolder, cause: str, retries: int, *, is_own_fault: bool = True) -> None:
        """For a run whose process is gone."""
        if not attempts.is_over(run) and attempts.needs_the_user(record := run.record()):
            self.running.remove(run)
            run.set_status(Status.STOPPED, record["reason"])
            raise RunError(record["reason"])
        if attempts.is_over(run) or not attempts.try_again(run, cause, retries, is_own_fault=is_own_fault):
            self._end(run)
        else:
            self.say(run, f"goes on from its last checkpoint: {cause}")
            self._put_back(run)
