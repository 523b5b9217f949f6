"""Runs a command that is not Baton's own, and ends its whole process group when the command or Baton ends.

That also holds when Baton is killed by SIGKILL. Without it, a server's own children would outlive a run and keep their
GPUs. `processes.supervised` gives the command line. This file runs as a script, with only the standard library.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_POLL_SECONDS = 0.1


def supervise(command: list[str], parent: int, grace_seconds: float, scratch: str | None) -> None:
    """Run `command` until it ends, `parent` ends or a signal arrives. Then kill the group, this process included."""
    if os.getpgrp() != os.getpid():
        os.setsid()
    received: list[int] = []
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda number, frame: received.append(number))
    try:
        child = subprocess.Popen(command)
        while child.poll() is None and os.getppid() == parent and not received:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_POLL_SECONDS)
        os.killpg(0, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            child.wait(grace_seconds)
        if scratch and os.getppid() != parent:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        print(f"{command[0]} cannot be run: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parent", type=int, default=os.getppid())
    parser.add_argument("--grace-seconds", type=float, default=0.0)
    parser.add_argument("--scratch")
    separator = sys.argv.index("--")
    supervise(sys.argv[separator + 1 :], **vars(parser.parse_args(sys.argv[1:separator])))
