"""All async code of environments, tools and rewards runs on one loop, so that it can share clients."""

import asyncio
import functools
import threading
from collections.abc import Awaitable, Sequence
from concurrent.futures import Future
from typing import Any

_STARTING = threading.Lock()


def on_shared_loop(work: Awaitable[Any]) -> Future[Any]:
    async def awaited() -> Any:
        return await work

    with _STARTING:
        return asyncio.run_coroutine_threadsafe(awaited(), _loop())


def results_of(works: Sequence[Awaitable[Any]]) -> list[Any]:
    """Run them side by side on the shared loop, and wait for the result or the `Exception` of each."""
    if not works:
        return []

    async def outcome(work: Awaitable[Any]) -> Any:
        try:
            return await work
        except (Exception, SystemExit, KeyboardInterrupt) as error:  # The last two would end the loop for everyone.
            return error

    async def together() -> list[Any]:
        return await asyncio.gather(*map(outcome, works))

    running = on_shared_loop(together())
    try:
        results: list[Any] = running.result()
    finally:
        running.cancel()  # A stop or a deadline has ended the wait, so the work must not go on behind it.
    if leaving := next((each for each in results if isinstance(each, SystemExit | KeyboardInterrupt)), None):
        raise leaving
    return results


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="environments", daemon=True).start()
    return loop
