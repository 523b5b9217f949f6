"""All async code of environments and tools runs on one loop, so that it can share clients."""

import asyncio
import functools
import threading
from collections.abc import Awaitable
from concurrent.futures import Future
from typing import Any

_STARTING = threading.Lock()


def on_shared_loop(work: Awaitable[Any]) -> Future[Any]:
    async def awaited() -> Any:
        return await work

    with _STARTING:
        return asyncio.run_coroutine_threadsafe(awaited(), _loop())


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="environments", daemon=True).start()
    return loop
