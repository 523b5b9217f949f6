"""A process beside each rank that notices a stop, also while the rank's Python cannot run at all.

    python watchdog.py PID STOP_FILE SIGNALS_FD

A thread could not do this: a regular expression or other native code may hold the GIL for good. The rank says on
standard input whether it may be interrupted, and its signals arrive on SIGNALS_FD. This file imports nothing of Baton's
and as little else as it can, so that it starts at once.
"""

import os
import select
import signal
import sys
import time

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
REMINDER = signal.SIGURG
"""Makes the rank look for a stop request, and at its deadline. The rank answers with a line."""
LAST_RESORT = signal.SIGVTALRM
"""For a rank that does not answer. Its handler runs on top of whatever native code has the thread."""
BUSY, INTERRUPTIBLE, KILLABLE = "busy", "interruptible", "killable"
"""What a line begins with. An interactive session is never killed. The deadline follows, by the monotonic clock."""

_TICK = 0.1
_ESCALATION = {50: "busiest thread", 80: "main thread", 200: "kill"}
"""By the number of reminders in a row that got no answer."""


def reason_for(number: int) -> str:
    return f"interrupted by {'Ctrl-C' if number == signal.SIGINT else signal.Signals(number).name}"


def watch(pid: int, stop_file: str, signals: int) -> None:
    for number in STOP_SIGNALS:  # A terminal or a scheduler sends them to every process.
        signal.signal(number, signal.SIG_IGN)
    state, deadline, is_signalled, unanswered, unread = BUSY, float("inf"), False, 0, b""
    while os.getppid() == pid:
        time.sleep(_TICK)
        ready, _, _ = select.select([0, signals], [], [], 0)
        if signals in ready and (heard := [number for number in os.read(signals, 256) if number in STOP_SIGNALS]):
            is_signalled = True
            _pass_on(stop_file, reason_for(heard[0]))
        if 0 in ready:
            if not (data := os.read(0, 1 << 20)):
                return
            *lines, unread = (unread + data).split(b"\n")
            if lines:
                state, moment = lines[-1].decode().split()
                deadline, unanswered = float(moment), 0
        if state == BUSY or not (is_signalled or time.monotonic() > deadline or os.path.exists(stop_file)):  # noqa: PTH110
            continue
        unanswered += 1
        os.kill(pid, REMINDER)
        if (step := _ESCALATION.get(unanswered)) == "kill" and state == KILLABLE:
            os.kill(pid, signal.SIGKILL)
        elif step and step != "kill":
            os.kill(_busiest_thread(pid) if step == "busiest thread" else pid, LAST_RESORT)


def _pass_on(stop_file: str, reason: str) -> None:
    """Write the run's stop request, through which a signal to one rank reaches all of them."""
    draft = f"{stop_file}.{os.getpid()}"
    try:
        if not os.path.exists(stop_file):  # noqa: PTH110
            with open(draft, "w") as file:  # noqa: PTH123
                file.write(f'{{"status": "stopped", "reason": "{reason}"}}')
            os.replace(draft, stop_file)  # noqa: PTH105
    except OSError:
        pass  # The disk is full. This rank still stops.


def _busiest_thread(pid: int) -> int:
    """The thread that spins, and so most likely holds the GIL. Linux hands a signal to the thread whose id it names."""

    def cpu_ticks() -> dict[int, int]:
        ticks = {}
        for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208
            with open(f"/proc/{pid}/task/{thread}/stat") as file:  # noqa: PTH123
                ticks[int(thread)] = int(file.read().rpartition(")")[2].split()[11])
        return ticks

    try:
        before = cpu_ticks()
        time.sleep(5 * _TICK)
        spent = {thread: ticks - before.get(thread, ticks) for thread, ticks in cpu_ticks().items()}
    except OSError:
        return pid
    busiest = max(spent, key=spent.__getitem__)
    return busiest if spent[busiest] > 2 * spent[pid] + 2 else pid


if __name__ == "__main__":
    watch(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
