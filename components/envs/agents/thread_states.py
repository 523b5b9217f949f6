"""Whether threads are all asleep, by the states that Linux shows. Only that tells that no call is on its way."""

import re
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

_STATE = re.compile(rb"State:\t(\w)|ctxt_switches:\t(\d+)")
_AWAKE = (b"R", b"D")


def are_asleep(process_ids: Sequence[int]) -> bool:
    """Whether every thread of these processes is asleep."""
    return _are_asleep([thread for pid in process_ids for thread in Path(f"/proc/{pid}/task").glob("*")])


def own_are_asleep() -> bool:
    """Of this process's Python threads, but for the calling one and one that saves or updates in the background."""
    current = threading.current_thread()
    threads = [each for each in threading.enumerate() if each is not current and each.name != "background"]
    if any(each.native_id is None for each in threads):  # It is starting.
        return False
    return _are_asleep([Path(f"/proc/self/task/{each.native_id}") for each in threads])


def _are_asleep(threads: Iterable[Path]) -> bool:
    """One look could miss work that passes from thread to thread, so a second must show that none has run since."""
    first = {}
    for thread in threads:
        first[thread] = state = _state(thread)
        if state and state[0][0] in _AWAKE:
            return False
    return all(_state(thread) == state for thread, state in first.items())


def _state(thread: Path) -> list[tuple[bytes, bytes]]:
    with suppress(OSError):  # It has ended, or this is not Linux.
        return _STATE.findall((thread / "status").read_bytes())
    return []
