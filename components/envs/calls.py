"""Calling an environment without waiting for it."""

import inspect
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from components.utils.event_loop import on_shared_loop


class Caller:
    """One episode's thread. It is a daemon, unlike an executor's, so that a call that hangs cannot hold up the exit."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._awaited: Future[Any] | None = None
        threading.Thread(target=self._serve, name="environment", daemon=True).start()

    def call(self, work: Callable[[], Any]) -> Future[tuple[float, Any]]:
        """It gives the seconds that the work took, and its result."""
        self._calls.put((result := Future[Any](), work))
        return result

    def end(self) -> None:
        """End the thread once the queued calls have run."""
        self._calls.put(None)

    def cancel(self) -> None:
        """An async call can be stopped. A plain one is left to itself."""
        if self._awaited:
            self._awaited.cancel()

    def _serve(self) -> None:
        while due := self._calls.get():
            result, work = due
            try:
                start, value = time.monotonic(), work()
                if inspect.isawaitable(value):
                    self._awaited = on_shared_loop(value)
                    value = self._awaited.result()
                result.set_result((time.monotonic() - start, value))
            except BaseException as error:  # Even sys.exit() in a tool costs only its episode.
                result.set_exception(error)
