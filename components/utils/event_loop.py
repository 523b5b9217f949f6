"""All async code of environments, tools and rewards runs on one loop, so that it can share clients."""

import asyncio
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

_STARTING = threading.Lock()
_SECONDS_TO_PAUSE = 2.0


def on_shared_loop(work: Awaitable[Any]) -> Future[Any]:
    async def awaited() -> Any:
        return await work

    with _STARTING:
        return asyncio.run_coroutine_threadsafe(awaited(), _shared().running())


def results_of(works: Sequence[Awaitable[Any]], check: Callable[[Exception], None] | None = None) -> list[Any]:
    """Run the awaitables concurrently on the shared loop, and return the result or the `Exception` of each.

    Any other exception, such as `SystemExit`, cancels the rest and is raised here. So is one that `check` raises
    when it is given an `Exception`.
    """
    if not works:
        return []
    tasks: list[asyncio.Task[Any]] = []
    fatal: list[BaseException] = []

    async def outcome(work: Awaitable[Any]) -> Any:
        try:
            try:
                return await work
            except Exception as error:
                if check:
                    check(error)
                return error
        except BaseException as error:
            if not fatal:
                fatal.append(error)
                for task in tasks:
                    task.cancel()

    async def together() -> list[Any]:
        tasks.extend(asyncio.create_task(outcome(work)) for work in works)
        results = await asyncio.gather(*tasks, return_exceptions=True)
        for work in works:
            if inspect.iscoroutine(work):
                work.close()  # Python would warn of one that was cancelled before it started.
        return results

    running = on_shared_loop(together())
    try:
        results: list[Any] = running.result()
    finally:
        running.cancel()  # A stop or a deadline has ended the wait, so the work must not go on behind it.
    if fatal:
        raise fatal[0]
    return results


def pause_shared_loop() -> None:
    """End the loop's threads until it is needed again. The loop stays, since the user's clients may be bound to it."""
    with _STARTING:
        if _shared.cache_info().currsize:
            _shared().pause()


class _SharedLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread: threading.Thread | None = None
        self._is_wanted = False

    def running(self) -> asyncio.AbstractEventLoop:
        self._is_wanted = True
        if not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._run, name="environments", daemon=True)
            self._thread.start()
        return self._loop

    def pause(self) -> None:
        if not (self._thread and self._thread.is_alive()):
            return
        is_responsive = threading.Event()
        self._loop.call_soon_threadsafe(is_responsive.set)
        if is_responsive.wait(_SECONDS_TO_PAUSE):  # Otherwise the user's code is blocking it.
            self._is_wanted = False
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join(_SECONDS_TO_PAUSE)

    def _run(self) -> None:
        executor = ThreadPoolExecutor(thread_name_prefix="asyncio")
        self._loop.set_default_executor(executor)
        while self._is_wanted:
            # asyncio raises these two out of the loop, besides passing them to whoever awaits the task.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()
        executor.shutdown(wait=False)


@functools.cache
def _shared() -> _SharedLoop:
    return _SharedLoop()
