"""Whether threads are all asleep, by the states that Linux shows. Only that tells that no call is on its way."""

import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

_STATE = re.compile(rb"State:\t(\w)|ctxt_switches:\t(\d+)")
_AWAKE = (b"R", b"D")


def are_asleep(process_ids: Callable[[], Sequence[int]]) -> bool:
    """Whether every thread of the processes that the function lists is asleep."""
    return _are_asleep(lambda: [thread for pid in process_ids() for thread in Path(f"/proc/{pid}/task").glob("*")])


def own_are_asleep() -> bool:
    """Of this process's Python threads, but for the calling one and one that saves or updates in the background."""
    return _are_asleep(_own_threads)


def _own_threads() -> list[Path | None]:
    """None stands for a thread that is starting, and has no id yet."""
    current = threading.current_thread()
    threads = [each for each in threading.enumerate() if each is not current and each.name != "background"]
    return [Path(f"/proc/self/task/{each.native_id}") if each.native_id else None for each in threads]


def _are_asleep(list_threads: Callable[[], Sequence[Path | None]]) -> bool:
    """One look could miss work that passes from thread to thread, so a second must show that none has run since.

    The second lists them anew, since a thread may have started another and gone to sleep during the first.
    """
    first = {}
    for thread in list_threads():
        if thread is None:
            return False
        first[thread] = state = _state(thread)
        if state and state[0][0] in _AWAKE:
            return False
    return set(list_threads()) == first.keys() and all(_state(thread) == state for thread, state in first.items())


def _state(thread: Path) -> list[tuple[bytes, bytes]]:
    with suppress(OSError):  # It has ended, or this is not Linux.
        return _STATE.findall((thread / "status").read_bytes())
    return []
