"""A few workers, shared by whichever threads ask.

Each process belongs to a thread of the pool. Signal handlers raise in the main thread only, so an interruption can
never fall between starting a process and remembering it.
"""

import os
import queue
import signal
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from components.rewards.answers.comparison import Question
from components.rewards.symbolic.process import GROUP_SIGNALS, Limits, StartError, Verdict, WorkerProcess
from components.types import Failure

_CLOSED = Verdict(False, Failure.ERROR, "the reward was closed")


@dataclass
class _Batch:
    verdicts: queue.SimpleQueue[tuple[Question, Verdict]] = field(default_factory=queue.SimpleQueue)
    abandoned: Verdict | None = None
    """Once set, the verdict on every question that is still waiting."""


class _Crew:
    """The threads and processes of a pool, from its first question until it is closed."""

    def __init__(self) -> None:
        self.owner = os.getpid()
        self.jobs: queue.SimpleQueue[tuple[Question, _Batch] | None] = queue.SimpleQueue()
        self.members: list[tuple[threading.Thread, WorkerProcess]] = []
        self.dismissed = False

    def grow(self, size: int, limits: Limits) -> None:
        while len(self.members) < size:
            worker = WorkerProcess(limits)
            thread = threading.Thread(target=self._serve, args=(worker,), name="math-worker", daemon=True)
            self.members.append((thread, worker))
            thread.start()

    def dismiss(self) -> None:
        if self.owner != os.getpid():
            return
        self.dismissed = True
        for _, worker in self.members:
            worker.retire()
            self.jobs.put(None)
        for thread, _ in self.members:
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join()

    def _serve(self, worker: WorkerProcess) -> None:
        # The process inherits the mask, and so is safe from these signals until it has set them to be ignored.
        signal.pthread_sigmask(signal.SIG_BLOCK, GROUP_SIGNALS)
        while job := self.jobs.get():
            question, batch = job
            try:
                verdict = _CLOSED if self.dismissed else batch.abandoned or worker.ask(question)
            except StartError as error:
                verdict = batch.abandoned = Verdict(False, Failure.ERROR, f"the math worker did not start: {error}")
            except Exception as error:
                worker.stop()
                verdict = Verdict(False, Failure.ERROR, f"the math worker failed: {type(error).__name__}: {error}")
            batch.verdicts.put((question, verdict))
        worker.stop()


class WorkerPool:
    """Starts nothing until it is asked, and may be asked again after `close`, a fork or pickling."""

    def __init__(self, size: int, limits: Limits) -> None:
        self._size = size
        self._limits = limits
        self._lock = threading.RLock()
        self._crew: _Crew | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerPool, (self._size, self._limits)

    def ask(self, questions: Sequence[Question]) -> dict[Question, Verdict]:
        distinct = dict.fromkeys(questions)
        if not distinct:
            return {}
        batch = _Batch()
        try:
            with self._lock:
                if self._crew is None or self._crew.dismissed or self._crew.owner != os.getpid():
                    self._crew = _Crew()
                    weakref.finalize(self, self._crew.dismiss)
                self._crew.grow(min(self._size, len(distinct)), self._limits)
                for question in distinct:
                    self._crew.jobs.put((question, batch))
            return dict(batch.verdicts.get() for _ in distinct)
        finally:
            batch.abandoned = _CLOSED

    def close(self) -> None:
        with self._lock:
            if self._crew is not None:
                self._crew.dismiss()
