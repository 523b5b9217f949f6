"""Tensor parallelism in process: several ranks hold parts of one engine, which must get the same calls on each.

The ranks have different requests and poll at different times. So a thread on each exchanges calls with the others,
makes all of them in one order, and steps the engine.
"""

import queue
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import Any

import torch
import torch.distributed as dist

from components.engines.base import Decoding, Request
from components.engines.vllm.core import Core, TokenDelta
from components.errors import RunError
from components.types import ImageSource
from components.utils.collectives import all_gather
from components.utils.devices import current_device

_POLL_SECONDS = 0.005


class Lockstep:
    """Stands in for a `Core` between `run` and `halt`. `step` also returns the tokens of the other ranks' requests."""

    def __init__(self, core: Core, device: torch.device, size: int) -> None:
        self._core, self._device, self._size = core, device, size
        self._group, _ = dist.new_subgroups(size, backend="gloo")  # Neighbouring ranks, as vLLM groups them.
        self._calls: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
        self._deltas: queue.SimpleQueue[TokenDelta] = queue.SimpleQueue()
        self._running: Future[None] | None = None

    def add(self, name: str, request: Request) -> None:
        # Only the fields that vLLM reads are sent to the other ranks.
        self._calls.put(("add", name, Request(request.prompt, request.seed, request.decoding, request.images)))

    def abort(self, names: Sequence[str]) -> None:
        self._calls.put(("abort", names))

    def step(self) -> list[TokenDelta]:
        if self._running and self._running.done():
            self._running.result()
        if not self._running or self._running.done():
            raise RunError("vLLM was asked to generate without a weight sync, or another of its ranks has ended.")
        time.sleep(_POLL_SECONDS)
        return _drained(self._deltas)

    def run(self) -> None:
        self._running = Future()
        Thread(target=self._run, args=(self._running,), name="vllm-lockstep", daemon=True).start()

    def halt(self) -> None:
        """Stop stepping the engine. This returns once every rank of the engine has called it."""
        if running := self._running:
            self._running = None
            self._calls.put(("halt",))
            running.result()

    def close(self) -> None:
        """Stop without waiting for the other ranks, which after a failure would never call `halt`."""
        if running := self._running:
            self._calls.put(("close",))
            with suppress(Exception):
                running.result(timeout=5)

    def _run(self, outcome: Future[None]) -> None:
        try:
            with current_device(self._device):
                self._exchange_and_step()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    def _exchange_and_step(self) -> None:
        halted = 0
        while halted < self._size:
            calls = all_gather(_drained(self._calls), self._group, classes=(Request, Decoding, ImageSource))
            for method, *arguments in (call for own in calls for call in own):
                if method == "close":
                    return
                if method == "halt":
                    halted += 1
                else:
                    getattr(self._core, method)(*arguments)
            if not self._core.busy:
                time.sleep(_POLL_SECONDS)
            for delta in self._core.step():
                self._deltas.put(delta)


def _drained(items: queue.SimpleQueue[Any]) -> list[Any]:
    return [items.get() for _ in range(items.qsize())]
