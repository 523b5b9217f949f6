"""The driver's loop, which gives the executor each run that the search asks for. It is safe to kill at any time."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from components.errors import BatonError
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.rollback import undo_if_refused
from orchestrator.runs.study_folder import DriverFiles, StudyFolder
from orchestrator.sweeps.executors.base import Executor
from orchestrator.sweeps.search.base import Search

CANCELLED = (Status.CANCELLED, "by the cancel command")
HUNG_UP = (Status.STOPPED, "its driver was interrupted by SIGHUP")


def drive(search: Search, executor: Executor, show: Callable[[], None]) -> tuple[Status, str]:
    """Runs the search to its end, and returns the final status and its reason. The caller holds the driver's lock."""
    study = StudyFolder(executor.root)
    outcome = (Status.STOPPED, "its driver failed")
    with _collecting_signals() as signals:
        try:
            if study.exists():
                study.set_status(Status.RUNNING)
            outcome = _loop(search, executor, signals, show)
        except BatonError as error:
            outcome = (Status.STOPPED, str(error))
            raise
        finally:
            executor.close(*outcome)
            if study.exists():
                study.set_status(*outcome)
    return outcome


@contextmanager
def rolling_back_refused_resumes(search: Search, executor: Executor) -> Iterator[None]:
    """Restores a finished run whose resume failed before any new step, after the error is shown."""
    try:
        yield
    except BatonError:
        with suppress(OSError):  # The scheduler may not have accepted a single run's job.
            if (single := RunFolder(executor.root)).exists() and not single.record().get("job_id"):
                undo_if_refused(single, only_finished=True)
        raise
    for run in search.runs():
        if executor.is_over(run):
            with suppress(OSError):  # A full disk has been reported already.
                undo_if_refused(run, only_finished=True)


def _loop(search: Search, executor: Executor, signals: list[str], show: Callable[[], None]) -> tuple[Status, str]:
    cancel_file = DriverFiles(executor.root).cancel_file
    executor.add(search.runs())
    while True:
        if cancel_file.exists():
            return CANCELLED
        if signals:
            return Status.STOPPED, f"its driver was interrupted by {signals[0]}"
        search.review(executor.is_over)
        has_new_runs = executor.add(search.runs())
        if executor.has_free_slot() and search.grow():
            has_new_runs = True
            executor.add(search.runs())
        if executor.is_empty() and not has_new_runs:
            return search.conclude()
        executor.start_waiting()
        show()
        if not (has_new_runs and executor.has_free_slot()):
            executor.poll()


@contextmanager
def _collecting_signals() -> Iterator[list[str]]:
    """Yields a list that collects the names of stop signals, which the loop acts on between two iterations."""
    received: list[str] = []

    def record_signal(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and received:
            os._exit(130)  # A second Ctrl-C.
        received.append("Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name)

    is_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    numbers = [signal.SIGINT, signal.SIGTERM, *([] if is_nohup else [signal.SIGHUP])]
    if threading.current_thread() is not threading.main_thread():  # Only that one can handle signals.
        numbers = []
    before = {number: signal.signal(number, record_signal) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
