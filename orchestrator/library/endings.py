"""How a call ends when its run has not simply finished: with a `BatonError`, or by passing on a signal."""

import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from components.errors import BatonError, RunError
from components.rewards.scoring.failures import remembering_exceptions
from orchestrator.stopping.stop import is_interactive
from orchestrator.stopping.watchdog import STOP_SIGNALS, reason_for

_FRAMEWORKS = ("orchestrator", "components", "lightning", "torch", "transformers", "contextlib")


@contextmanager
def raising_baton_errors() -> Iterator[None]:
    """Any exception leaves the block as a `BatonError`, whose cause is the exception of the user's code if any."""
    with remembering_exceptions() as caught:
        try:
            yield
        except BatonError as error:
            # A reward's exception costs only its episode. If that ends the run, the error quotes it as text.
            if error.__cause__ is None and (quoted := [each for text, each in caught.items() if text in str(error)]):
                error.__cause__ = quoted[-1]
            _drop_local_variables(error)
            raise
        except (Exception, SystemExit) as error:
            _drop_local_variables(error)
            raise RunError(f"{type(error).__name__}: {error}") from error


def pass_on_signal(reason: str) -> None:
    """If a signal is the reason for a stop, let it do what it would have done without Baton, now that all is saved.

    So Ctrl-C raises `KeyboardInterrupt` in a script, and SIGTERM ends the process. In an interactive session, an
    interrupt is meant for the run alone.
    """
    number = next((each for each in STOP_SIGNALS if reason.endswith(reason_for(each))), None)
    if number is None or threading.current_thread() is not threading.main_thread():
        return
    if number == signal.SIGINT:
        if not is_interactive():
            raise KeyboardInterrupt
        return
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):  # The terminal may be gone.
            stream.flush()
    signal.raise_signal(number)
    if signal.getsignal(number) == signal.SIG_DFL:  # A container's first process is immune to such signals.
        raise SystemExit(128 + number)


def _drop_local_variables(error: BaseException | None) -> None:
    """A notebook keeps its last exception, whose frames would keep the models. The user's frames stay for `%debug`."""
    seen: set[int] = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        for innermost, _ in traceback.walk_tb(error.__traceback__):
            frame: FrameType | None = innermost
            while frame and id(frame) not in seen:
                seen.add(id(frame))
                caller = frame.f_back
                if frame.f_globals.get("__name__", "").partition(".")[0] in _FRAMEWORKS:
                    with suppress(RuntimeError):  # It is still running.
                        frame.clear()
                frame = caller
        error = error.__cause__ or error.__context__
