"""The one owner of the signals that ask a run to stop."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType

from orchestrator.runs.folder import RunFolder, Status

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class Stopped(BaseException):
    """Unwinds the step in hand. Not an `Exception`, so that no library or reward swallows it."""


class Stop:
    """Hears signals and the run folder's stop request, through which one rank's signal reaches the others."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._request: tuple[Status, str] | None = None
        self._asked_at = 0.0
        self._interruptible = False
        self._deadline: tuple[float, str] | None = None
        self._ended = threading.Event()

    @property
    def requested(self) -> bool:
        return self._request is not None

    def outcome(self) -> tuple[Status, str]:
        return self._folder.stop_request() or self._request or (Status.STOPPED, "another rank was asked to stop")

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        before = {number: signal.getsignal(number) for number in SIGNALS}
        self.take_signals()
        watcher = threading.Thread(target=self._watch, name="stop-watch", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            self._ended.set()
            watcher.join()
            for number, handler in before.items():
                signal.signal(number, handler)

    def take_signals(self) -> None:
        for number in SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Ignored under nohup.
                signal.signal(number, self._on_signal)

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        """For work that may be dropped at any instant: a stop raises `Stopped` in the middle of it."""
        self._interruptible = True
        try:
            if self.requested:
                raise Stopped
            yield
        finally:
            self._interruptible = False

    @contextlib.contextmanager
    def deadline(self, seconds: float | None, reason: str) -> Iterator[None]:
        """Past it, every rank stops as at a signal, and the run fails for that reason."""
        self._deadline = (time.monotonic() + seconds, reason) if seconds else None
        try:
            yield
        finally:
            self._deadline = None

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if not self._request:
            name = "Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name
            self._request, self._asked_at = (Status.STOPPED, f"interrupted by {name}"), time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._asked_at > 1:
            os._exit(130)  # A second Ctrl-C. No checkpoint can be left half written.
        if self._interruptible:
            self._interruptible = False
            raise Stopped

    def _watch(self) -> None:
        while not self._ended.wait(0.2) or self._request:
            if not self._request and (deadline := self._deadline) and time.monotonic() > deadline[0]:
                with contextlib.suppress(OSError):
                    self._folder.request_stop(Status.FAILED, deadline[1])
            if written := self._folder.stop_request():
                self._request, self._asked_at = written, self._asked_at or time.monotonic()
                if not self._ended.is_set():
                    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)
                return
            if self._request:
                with contextlib.suppress(OSError):
                    self._folder.request_stop(*self._request)
                return
