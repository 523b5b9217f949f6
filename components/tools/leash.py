"""Runs a command, and ends it with all that it has started when the trainer ends, even by SIGKILL.

python leash.py TRAINER_PID COMMAND...
"""

import contextlib
import os
import signal
import subprocess
import sys


def main(trainer: int, command: list[str]) -> None:
    if os.getpgrp() != os.getpid():
        os.setsid()
    signal.signal(signal.SIGTERM, lambda *unused: sys.exit())
    try:
        server = subprocess.Popen(command)
        while os.getppid() == trainer and server.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(0.2)
    except OSError as error:
        print(f"{command[0]} cannot be run: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
