"""The worker process: reads `[reference, answer]` lines of JSON, and writes two `Reply` lines for each."""

import contextlib
import json
import logging
import os
import resource
import sys
from collections.abc import Iterator

from components.rewards.symbolic.process import Reply
from components.utils.processes import die_with_parent, ignore_group_signals


def main(memory_mb: int) -> None:
    # The thread that starts a worker also ends it, so the kernel may watch that thread. Only the kernel can stop a
    # huge power, which never lets another thread of this process run.
    die_with_parent(started_by_main_thread=True)
    ignore_group_signals()
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    logging.disable()

    # The first comparison loads much of SymPy, which must not count against a deadline.
    if list(_compare(r"\frac{(x+1)^2}{\sqrt{4}}", "0.5x^2 + x + 1/2"))[-1] is not Reply.EQUAL:
        raise RuntimeError("math-verify fails on a known answer; reinstall it")
    for limit, size in ((resource.RLIMIT_AS, memory_mb * 2**20), (resource.RLIMIT_CORE, 0)):
        with contextlib.suppress(ValueError, OSError):  # a lower limit is in force, or the system has none
            resource.setrlimit(limit, (size, size))
    print(Reply.READY, file=replies)
    for line in sys.stdin:
        for reply in _compare(*json.loads(line)):
            print(reply, file=replies)


def _compare(reference: str, answer: str) -> Iterator[Reply]:
    """The reference is read first, so that the time it takes is not blamed on the answer."""
    from components.rewards.symbolic.algebra import are_equal, parse

    try:
        expected = parse(reference)
    except Exception:
        expected = None  # it can still be matched as text, which was tried before
    yield Reply.READY
    try:
        equal = expected is not None and are_equal(expected, parse(answer))
    except (MemoryError, RecursionError, OverflowError):
        yield Reply.TOO_LARGE
    except Exception:
        yield Reply.DIFFERENT
    else:
        yield Reply.EQUAL if equal else Reply.DIFFERENT


if __name__ == "__main__":
    main(int(sys.argv[1]))
