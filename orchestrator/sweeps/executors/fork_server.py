"""Starts each local run as a fork of one process that has already imported the trainer, which saves seconds per run.

Each line of JSON on standard input starts a run, and a line on standard output reports its exit code. Standard input
closes when the driver ends for any reason, and the runs then save and stop.
"""

import json
import multiprocessing
import os
import sys
import time
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from components.utils.imports import import_heavy
from components.utils.processes import die_with_parent
from orchestrator.config.hardware import hardware_of
from orchestrator.exits import run_plainly
from orchestrator.processes.local import run_here
from orchestrator.runs import attempts
from orchestrator.runs.folder import RunFolder

_SAVE_TIMEOUT = 120.0


def serve(preload: list[str]) -> None:
    replies = os.dup(1)
    os.dup2(2, 1)  # Whatever a library prints must not be mistaken for a reply.
    for module in preload:
        import_heavy(module)
    children: dict[int, BaseProcess] = {}
    unread = b""
    while True:
        ready: list[Any] = wait([0, *children], timeout=1)
        # A run's own children may keep its sentinel open, so each run is polled as well.
        for sentinel in [sentinel for sentinel, child in children.items() if not child.is_alive()]:
            child = children.pop(sentinel)
            try:
                os.write(replies, json.dumps({"path": child.name, "code": child.exitcode}).encode() + b"\n")
            except BrokenPipeError:
                ready = [0]
            child.close()
        if 0 in ready:
            if not (data := os.read(0, 65536)):
                return _stop(list(children.values()))
            *lines, unread = (unread + data).split(b"\n")
            for request in map(json.loads, lines):
                arguments = (RunFolder(Path(request["path"])), request["environment"], replies, os.getpid())
                child = multiprocessing.get_context("fork").Process(target=_run, args=arguments, name=request["path"])
                child.start()
                children[child.sentinel] = child


def _stop(children: list[BaseProcess]) -> None:
    deadline = time.monotonic() + _SAVE_TIMEOUT
    for child in children:
        child.terminate()
    for child in children:
        child.join(max(0.0, deadline - time.monotonic()))
        child.kill()


def _run(run: RunFolder, environment: dict[str, str], replies: int, server: int) -> None:
    os.close(replies)
    os.environ.update(environment)
    die_with_parent(started_by_main_thread=True, parent=server)
    with run.log_file.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    if "torch" in sys.modules:  # It read the variable when it was imported.
        sys.modules["torch"].set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    sys.exit(run_plainly(lambda: _attempt(run)))


def _attempt(run: RunFolder) -> int:
    with run.hold(wait=-1):  # The user may have resumed this one run by hand.
        hardware = hardware_of(run.config())
        if not attempts.begin(run, hardware.local_ranks()):
            return 0
    try:
        return run_here(run, hardware)
    finally:
        attempts.note(run, ended=time.time())


if __name__ == "__main__":
    serve(sys.argv[1:])
