"""The mirror's process: `python -m orchestrator.tracking.worker once|follow ROOT...`."""

import os
import select
import signal
import sys
import time
from pathlib import Path

from components.utils.processes import die_with_parent
from orchestrator.tracking.sync import mirror_once

_PAUSE = 3.0
_PAUSE_AFTER_FAILURE = 15.0
_NICENESS = 5


def main(mode: str, roots: list[Path]) -> None:
    die_with_parent()
    # A scheduler signals every process of a job, and the run's last status is still to be mirrored then.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    # The parent reads only answers: what MLflow prints goes to stderr, which is discarded.
    answers = os.fdopen(os.dup(1), "w", buffering=1, errors="backslashreplace")
    os.dup2(2, 1)

    is_last = mode == "once"
    if not is_last:
        os.nice(_NICENESS)
    while True:
        started = time.process_time()
        problem = mirror_once(roots)
        print(problem, file=answers)
        if is_last:
            return
        # A pause in proportion to the work keeps the mirror cheap even for a thousand runs.
        pause = _PAUSE_AFTER_FAILURE if problem else min(max(_PAUSE, 20 * (time.process_time() - started)), 10.0)
        is_last = bool(select.select([sys.stdin], [], [], pause)[0])


if __name__ == "__main__":
    main(sys.argv[1], [Path(root) for root in sys.argv[2:]])
    os._exit(0)  # The user is waiting, and all is written: skip the slow teardown of MLflow's imports.
