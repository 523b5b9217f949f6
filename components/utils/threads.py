"""Waiting for several slow things at once."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], most: int) -> list[Result]:
    """The results in order. Unlike an executor's, these threads never hold up a process that has been told to stop."""
    waiting = deque(enumerate(items))
    results: list[Any] = [None] * len(items)
    errors: list[Exception] = []

    def serve() -> None:
        while not errors:
            try:
                place, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[place] = work(item)
            except Exception as error:
                errors.append(error)

    threads = [threading.Thread(target=serve, daemon=True) for _ in range(min(most, len(items)))]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        waiting.clear()
    if errors:
        raise errors[0]
    return results
