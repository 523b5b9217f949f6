"""All async code of environments, tools and rewards runs on one loop, so that it can share clients."""

import asyncio
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

_STARTING = threading.Lock()


def on_shared_loop(work: Awaitable[Any]) -> Future[Any]:
    async def awaited() -> Any:
        return await work

    with _STARTING:
        return asyncio.run_coroutine_threadsafe(awaited(), _loop())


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


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def run() -> None:
        while True:
            # asyncio raises these two out of the loop, besides passing them to whoever awaits the task.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=run, name="environments", daemon=True).start()
    return loop
