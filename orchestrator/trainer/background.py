"""Work on another thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

import torch

T = TypeVar("T")


def in_thread(work: Callable[[], T], device: torch.device | None = None) -> Future[T]:
    """Start the work on a thread that, unlike an executor's, cannot hold up the exit."""
    future: Future[T] = Future()
    # The GPU and its stream are chosen per thread, and vLLM may have given the calling one a stream of its own.
    stream = torch.cuda.current_stream(device) if device and device.type == "cuda" else None

    def run() -> None:
        try:
            if stream:
                torch.cuda.set_stream(stream)  # This chooses the stream's GPU too.
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="background", daemon=True).start()
    return future


class Background:
    """One piece of work at a time. Its error is raised by the next `wait`."""

    def __init__(self, device: torch.device | None = None) -> None:
        self._device = device
        self._pending: Future[None] | None = None

    def start(self, work: Callable[[], None]) -> None:
        self.wait()
        self._pending = in_thread(work, self._device)

    def wait(self) -> None:
        if pending := self._pending:
            wait([pending])  # If a stop interrupts this, the work is still pending.
            self._pending = None
            pending.result()

    def close(self) -> None:
        """Let the work end, also when the run has failed."""
        if self._pending:
            wait([self._pending])
