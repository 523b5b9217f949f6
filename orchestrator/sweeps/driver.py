"""The driver: keeps a executor's slots full with what a search wants. It may be killed at any instant."""

import os
import signal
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
    """Returns how the whole ended, which a grid or a study also records. The caller has taken the seat."""
    study = StudyFolder(executor.root)
    outcome = (Status.STOPPED, "its driver failed")
    with _listening() as signals:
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
def undoing_refused_resumes(search: Search, executor: Executor) -> Iterator[None]:
    """A finished run that was asked to go on, and could not, is finished again once its failure has been shown."""
    try:
        yield
    except BatonError:
        with suppress(OSError):  # The scheduler may not have accepted a lone run's job.
            if (lone := RunFolder(executor.root)).exists() and not lone.record().get("job_id"):
                undo_if_refused(lone, only_finished=True)
        raise
    for run in search.runs():
        if executor.is_over(run):
            with suppress(OSError):  # A full disk has been reported already.
                undo_if_refused(run, only_finished=True)


def _loop(search: Search, executor: Executor, signals: list[str], show: Callable[[], None]) -> tuple[Status, str]:
    cancel_file = DriverFiles(executor.root).cancel_file
    executor.take(search.runs())
    while True:
        if cancel_file.exists():
            return CANCELLED
        if signals:
            return Status.STOPPED, f"its driver was interrupted by {signals[0]}"
        search.review(executor.is_over)
        has_news = executor.take(search.runs())
        if executor.has_room() and search.grow():
            has_news = True
            executor.take(search.runs())
        if executor.is_empty() and not has_news:
            return search.conclude()
        executor.start_waiting()
        show()
        if not (has_news and executor.has_room()):
            executor.poll()


@contextmanager
def _listening() -> Iterator[list[str]]:
    """Signals are noted, and acted on between two rounds of the loop."""
    heard: list[str] = []

    def hear(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and heard:
            os._exit(130)  # A second Ctrl-C.
        heard.append("Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name)

    is_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    numbers = [signal.SIGINT, signal.SIGTERM, *([] if is_nohup else [signal.SIGHUP])]
    before = {number: signal.signal(number, hear) for number in numbers}
    try:
        yield heard
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
