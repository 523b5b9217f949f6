"""The one owner of the signals, requests and deadlines that end a run early.

Code that may be dropped at any instant runs in `Stop.interruptible`, and a stop raises `Stopped` in the middle of it.
Where that does not get out, the means grow stronger:

1. Code that has caught `Stopped` gets it again at each of its lines, those of its `except` clause included.
2. If it still goes on, or is native code that never returns, the run is saved from inside a signal handler. The
   process then exits, unless it is an interactive session.
"""

import contextlib
import ctypes
import math
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NoReturn

from components.errors import RunError
from orchestrator.printable import printable
from orchestrator.runs.folder import ACTIVE, RunFolder, Status
from orchestrator.stopping import watchdog

STOPPED_EXIT_CODE = 130

_BETWEEN_LOOKS = 0.1
_TIME_TO_UNWIND, _TIME_TO_GIVE_UP = 3.0, 8.0
"""Seconds after the first `Stopped`, for steps 1 and 2 above."""
_DEBUGGERS = ("bdb", "pdb", "pydevd", "_pydevd_bundle")
_NativeHandler = ctypes.CFUNCTYPE(None, ctypes.c_int)


class Stopped(BaseException):
    """Unwinds the step in hand. It is no `Exception`, so that libraries and rewards let it through."""


@dataclass
class _Section:
    """A stretch of the main thread's work, and what a stop may do to it."""

    is_interruptible: bool
    grace: float = 0.0
    deadline: float = math.inf
    overrun: str = ""
    """The reason for which the run fails at the deadline."""
    first_raised: float | None = None
    began: float = field(default_factory=time.monotonic)


def is_interactive() -> bool:
    """Whether this process is a notebook's kernel or a Python prompt, which has to outlive its runs."""
    return hasattr(sys, "ps1") or "ipykernel" in sys.modules


class Stop:
    """Hears this process's signals and the run folder's stop request. Without a folder, it never stops anything."""

    def __init__(self, folder: RunFolder | None = None) -> None:
        self._folder = folder
        self._request: tuple[Status, str] | None = None
        self._asked_at = self._looked_at = -math.inf
        self._sections = [_Section(is_interruptible=False)]
        self._rescues: list[Callable[[], object]] = []
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._pid, self._thread = os.getpid(), threading.current_thread()

    @property
    def requested(self) -> bool:
        """Any thread may ask, as often as it likes."""
        if not self._request and self._folder and time.monotonic() > self._looked_at + _BETWEEN_LOOKS:
            self._looked_at = time.monotonic()
            self._note(self._folder.stop_request())
        return self._request is not None

    def has_run_ended(self) -> bool:
        """Whether the run folder says that rank 0 has left."""
        return self._folder is not None and self._folder.record()["status"] not in ACTIVE

    def outcome(self) -> tuple[Status, str]:
        """The status that the run ends with, and its reason."""
        written = self._folder.stop_request() if self._folder else None
        return written or self._request or (Status.STOPPED, "another rank was asked to stop")

    def request(self, status: Status, reason: str) -> None:
        """Stop this rank and all others, unless they have been asked to already."""
        self._note((status, reason))
        if self._folder and not self._folder.stop_request():
            with contextlib.suppress(OSError, RunError):  # On a full disk, this rank still stops.
                self._folder.request_stop(status, reason)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Take over the signals, which only the main thread can. On another, stop requests are still obeyed."""
        if not (self._folder and _is_main_thread()):
            yield
            return
        numbers = (*watchdog.STOP_SIGNALS, watchdog.REMINDER, watchdog.LAST_RESORT)
        handlers = {number: signal.getsignal(number) for number in numbers}
        heard, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        command = [sys.executable, "-IS", watchdog.__file__, str(self._pid), str(self._folder.stop_file), str(heard)]
        self._watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, pass_fds=[heard], process_group=0)
        earlier_wakeup = signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)

        def give_back() -> None:
            signal.set_wakeup_fd(earlier_wakeup)
            for number, handler in handlers.items():
                signal.signal(number, handler or signal.SIG_DFL)

        native_handler = _NativeHandler(self._on_last_resort)
        ctypes.CDLL(None).signal(int(watchdog.LAST_RESORT), native_handler)
        self.take_signals()
        _in_forks.append(give_back)
        try:
            yield
        finally:
            process, self._watchdog = self._watchdog, None
            with process:
                process.kill()
            _in_forks.remove(give_back)
            give_back()
            os.close(heard)
            os.close(wakeup)

    def take_signals(self) -> None:
        """Put our handlers in, or back: a library or the user's code may have replaced them."""
        if not self._watchdog:
            return
        signal.signal(watchdog.REMINDER, self._on_signal)
        for number in watchdog.STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Ignored under nohup.
                signal.signal(number, self._on_signal)

    def interruptible(self, *, grace: float = 0.0) -> contextlib.AbstractContextManager[None]:
        """For work that may be dropped at any instant, once it has had `grace` seconds to end by itself."""
        return self._section(_Section(True, grace))

    def deadline(self, seconds: float | None, reason: str) -> contextlib.AbstractContextManager[None]:
        """For interruptible work that fails the run, for that reason, if it takes longer."""
        return self._section(_Section(True, 0.0, time.monotonic() + (seconds or math.inf), reason))

    def deferred(self) -> contextlib.AbstractContextManager[None]:
        """For work that must not be left half done. Interruptible work around it is stopped afterwards."""
        return self._section(_Section(False))

    @contextlib.contextmanager
    def rescuing(self, rescue: Callable[[], object]) -> Iterator[None]:
        """If the main thread cannot be got out of its code, this runs in its place, the innermost one first."""
        self._rescues.append(rescue)
        try:
            yield
        finally:
            self._rescues.pop()

    @contextlib.contextmanager
    def _section(self, section: _Section) -> Iterator[None]:
        if threading.current_thread() is not self._thread:
            yield
            return
        depth, outer = len(self._sections), self._sections[-1]
        if outer.deadline < section.deadline:
            section.deadline, section.overrun = outer.deadline, outer.overrun
        try:
            self._sections.append(section)
            self._tell_watchdog()
            self._raise_if_due()
            yield
        finally:
            del self._sections[depth:]
            self._tell_watchdog()
            if section.is_interruptible:
                self.take_signals()
        if section.first_raised:  # The code in it has swallowed the exception, and then returned.
            raise Stopped
        self._raise_if_due()

    def _raise_if_due(self) -> None:
        if self._sections[-1].is_interruptible and not self._sections[-1].grace and self.requested:
            raise Stopped

    def _note(self, request: tuple[Status, str] | None) -> None:
        if request and not self._request:
            self._request, self._asked_at = request, time.monotonic()

    def _tell_watchdog(self) -> None:
        section = self._sections[-1]
        state = watchdog.INTERRUPTIBLE if is_interactive() else watchdog.KILLABLE
        line = f"{state if section.is_interruptible else watchdog.BUSY} {section.deadline}\n"
        if self._watchdog and self._watchdog.stdin and os.getpid() == self._pid:
            with contextlib.suppress(OSError):  # It has been killed, which costs only the last resort.
                os.write(self._watchdog.stdin.fileno(), line.encode())

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if number == watchdog.REMINDER and any(each.f_code is _LAST_RESORT_CODE for each in _frames(frame)):
            return  # The reminders that piled up arrive first, and must not end the last resort.
        is_repeated = self._request and time.monotonic() > self._asked_at + 1
        if number == signal.SIGINT and is_repeated and not is_interactive():
            os._exit(STOPPED_EXIT_CODE)  # A second Ctrl-C. No checkpoint can be left half written.
        if number != watchdog.REMINDER:
            self._note((Status.STOPPED, watchdog.reason_for(number)))
        if not self._is_due(frame):
            return
        section, now = self._sections[-1], time.monotonic()
        if section.first_raised is None:
            section.first_raised = now
            raise Stopped
        if now > section.first_raised + _TIME_TO_GIVE_UP:
            self._rescue(frame)
        elif now > section.first_raised + _TIME_TO_UNWIND:
            _raise_at_every_line(frame)

    def _is_due(self, frame: FrameType | None) -> bool:
        """Answer the watchdog, and say whether the work in hand has to end now."""
        section = self._sections[-1]
        if time.monotonic() > section.deadline:
            for each in self._sections:
                each.deadline = math.inf
            if not any(each.f_globals.get("__name__", "").partition(".")[0] in _DEBUGGERS for each in _frames(frame)):
                self.request(Status.FAILED, section.overrun)
        self._tell_watchdog()
        if not (section.is_interruptible and self.requested):
            return False
        return time.monotonic() >= max(self._asked_at, section.began) + section.grace

    def _on_last_resort(self, number: int) -> None:
        """Runs inside a C signal handler, which is safe only because the code beneath it is given up."""
        if not _is_main_thread():
            if threading.current_thread().name != "background":  # The save needs Baton's own threads.
                threading.Event().wait()  # This lets go of the GIL, so the main thread can stop as usual.
            return
        frame = sys._getframe(1)
        if self._is_due(frame) or (self._sections[-1].is_interruptible and self.requested):
            self._rescue(frame)

    def _rescue(self, frame: FrameType | None) -> None:
        if is_interactive() and len(self._rescues) < 2:  # Nothing has been trained, so waiting loses nothing.
            return
        self._sections.append(_Section(is_interruptible=False))
        self._tell_watchdog()
        stack = "".join(traceback.format_stack(frame, limit=8))
        print(printable(f"The run cannot get out of this code, and is saved as it is:\n{stack}"), file=sys.stderr)
        try:
            for rescue in reversed(self._rescues):
                rescue()
        finally:
            status, reason = self.outcome()
            print(printable(f"{status.capitalize()}: {reason}"), file=sys.stderr, flush=True)
            if not is_interactive():
                os._exit(1 if status == Status.FAILED else STOPPED_EXIT_CODE)
        print("Restart the kernel to end that code.", file=sys.stderr, flush=True)


_LAST_RESORT_CODE = Stop._on_last_resort.__code__


def _raise_at_every_line(innermost: FrameType | None) -> NoReturn:
    """The code that catches this exception meets another in its `except` clause, which its `try` does not cover."""

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            raise Stopped  # Python stops tracing after this.
        return trace

    for frame in _frames(innermost):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("orchestrator", "components", "contextlib"):
            frame.f_trace = trace
        elif frame.f_globals["__name__"].startswith("orchestrator"):
            break
    sys.settrace(lambda frame, event, argument: None)
    raise Stopped


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


_in_forks: list[Callable[[], None]] = []


def _leave_signals_to_the_parent() -> None:
    """A signal to a worker that the user's code has forked, as from `Pool.terminate`, is not meant for the run."""
    while _in_forks:
        _in_forks.pop()()


os.register_at_fork(after_in_child=_leave_signals_to_the_parent)
