"""A pool of worker processes that compare formulas, shared by all threads.

Each process belongs to a thread of the pool. Signal handlers raise in the main thread only, so an interruption can
never fall between starting a process and remembering it.
"""

import os
import queue
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from components.rewards.answers.comparison import Question
from components.rewards.symbolic.process import Limits, StartError, Verdict, WorkerProcess
from components.types import Failure
from components.utils.cores import default_workers
from components.utils.processes import block_group_signals

_MOST_DEFAULT_WORKERS = 16
"""Each worker holds its own copy of SymPy."""
_CLOSED = Verdict(False, Failure.ERROR, "the reward was closed")


@dataclass
class _Batch:
    verdicts: queue.SimpleQueue[tuple[Question, Verdict]] = field(default_factory=queue.SimpleQueue)
    abandoned: Verdict | None = None
    """Once set, the verdict on every question that is still waiting."""


class _Workers:
    """The threads and processes of a pool, from its first question until it is closed."""

    def __init__(self) -> None:
        self.owner = os.getpid()
        self.jobs: queue.SimpleQueue[tuple[Question, _Batch] | None] = queue.SimpleQueue()
        self.running: list[tuple[threading.Thread, WorkerProcess]] = []
        self.stopped = False

    def grow(self, size: int, limits: Limits) -> None:
        while len(self.running) < size:
            worker = WorkerProcess(limits)
            thread = threading.Thread(target=self._serve, args=(worker,), name="math-worker", daemon=True)
            self.running.append((thread, worker))
            thread.start()

    def stop(self) -> None:
        if self.owner != os.getpid():
            return
        self.stopped = True
        for _, worker in self.running:
            worker.retire()
            self.jobs.put(None)
        for thread, _ in self.running:
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join()

    def _serve(self, worker: WorkerProcess) -> None:
        # The worker inherits the blocked signals, which protects it until it has set them to be ignored.
        block_group_signals()
        while job := self.jobs.get():
            question, batch = job
            try:
                verdict = _CLOSED if self.stopped else batch.abandoned or worker.ask(question)
            except StartError as error:
                verdict = batch.abandoned = Verdict(False, Failure.ERROR, f"the math worker did not start: {error}")
            except Exception as error:
                worker.stop()
                verdict = Verdict(False, Failure.ERROR, f"the math worker failed: {type(error).__name__}: {error}")
            batch.verdicts.put((question, verdict))
        worker.stop()


class WorkerPool:
    """Starts nothing until it is asked, and may be asked again after `close`, a fork or pickling."""

    def __init__(self, size: int | None, limits: Limits) -> None:
        self._size = size
        self._limits = limits
        self._lock = threading.RLock()
        self._workers: _Workers | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerPool, (self._size, self._limits)

    def ask(self, questions: Sequence[Question]) -> dict[Question, Verdict]:
        distinct = dict.fromkeys(questions)
        if not distinct:
            return {}
        batch = _Batch()
        try:
            with self._lock:
                if self._workers is None or self._workers.stopped or self._workers.owner != os.getpid():
                    self._workers = _Workers()
                    weakref.finalize(self, self._workers.stop)
                size = self._size or min(default_workers(), _MOST_DEFAULT_WORKERS)
                self._workers.grow(min(size, len(distinct)), self._limits)
                for question in distinct:
                    self._workers.jobs.put((question, batch))
            return dict(batch.verdicts.get() for _ in distinct)
        finally:
            batch.abandoned = _CLOSED

    def close(self) -> None:
        with self._lock:
            if self._workers is not None:
                self._workers.stop()
