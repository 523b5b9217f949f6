"""Runs a prepared folder on this machine. This process is rank 0, and it starts any other ranks."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from components.utils.processes import start_module
from orchestrator.config.hardware import Hardware
from orchestrator.processes import torchrun
from orchestrator.processes.rank import work
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.trainer.layout import RankLayout, stay_on_loopback

_GRACE = 5.0
"""Seconds that the other ranks get to end by themselves, and that rank 0 gets to notice that one has died."""


def run_here(folder: RunFolder, hardware: Hardware) -> int:
    """Returns the exit code."""
    with _keeping_environment():
        if torchrun.is_active():
            return work(folder, torchrun.invite(folder))
        size = hardware.local_ranks()
        stay_on_loopback(folder.config())
        if size == 1:
            return work(folder)
        # The ranks meet through a file, so nothing listens on the network.
        with tempfile.TemporaryDirectory(prefix="baton-") as scratch:
            layouts = [RankLayout(rank, size, rank, size, Path(scratch, "rendezvous").as_uri()) for rank in range(size)]
            with _other_ranks(folder, layouts[1:]) as others:
                return work(folder, layouts[0], lambda: _killed(others, wait=2.0))


def join_under_torchrun() -> tuple[RunFolder, int]:
    """On a rank above 0: serve the run that rank 0 starts. Returns its folder and the exit code."""
    with _keeping_environment():
        folder, layout = torchrun.wait_for_invitation()
        return folder, work(folder, layout) if layout else 0


@contextmanager
def _other_ranks(folder: RunFolder, layouts: Sequence[RankLayout]) -> Iterator[list[subprocess.Popen[Any]]]:
    starter = "main" if threading.current_thread() is threading.main_thread() else "other"
    arguments = ((str(folder.path), json.dumps(dataclasses.asdict(layout)), starter) for layout in layouts)
    others = [start_module("orchestrator.processes.rank", *each, stdin=subprocess.DEVNULL) for each in arguments]
    ended = threading.Event()
    watcher = threading.Thread(target=_watch, args=(folder, others, ended), name="rank-watch", daemon=True)
    watcher.start()
    try:
        yield others
    finally:
        ended.set()
        watcher.join()
        deadline = time.monotonic() + (_GRACE if folder.record()["status"] == Status.FINISHED else 1.0)
        for process in others:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0.0, deadline - time.monotonic()))
            process.kill()
            process.wait()


def _watch(folder: RunFolder, others: Sequence[subprocess.Popen[Any]], ended: threading.Event) -> None:
    """Rank 0 does not notice a dead rank while it waits for it to join, or inside NCCL. A stop request wakes it."""
    while not any(process.poll() for process in others):
        if ended.wait(0.2):
            return
    if ended.wait(_GRACE):
        return
    record, codes = folder.record(), [process.returncode for process in others]
    if not folder.stop_request():
        if killed := _killed(others, wait=0.0):
            folder.request_stop(Status.STOPPED, killed)
        else:
            folder.request_stop(Status.FAILED, record.get("reason") or f"The other ranks ended with the codes {codes}.")
    if ranks := sys.modules.get("orchestrator.trainer.ranks"):
        ranks.abort_collectives()


def _killed(others: Sequence[subprocess.Popen[Any]], wait: float) -> str | None:
    """Which rank a signal has ended, if one has within so many seconds."""
    deadline = time.monotonic() + wait
    while True:
        for rank, process in enumerate(others, start=1):
            if (code := process.poll()) == -signal.SIGKILL:
                return f"rank {rank} was killed, perhaps for lack of memory"
            if code and code < 0:
                return f"rank {rank} was ended by {signal.Signals(-code).name}"
        if time.monotonic() >= deadline:
            return None
        time.sleep(0.05)


@contextmanager
def _keeping_environment() -> Iterator[None]:
    """A run sets variables for its ranks, which a second run in this process must not find."""
    names = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "LOCAL_WORLD_SIZE")
    before = {name: os.environ[name] for name in names if name in os.environ}
    try:
        yield
    finally:
        for name in names:
            os.environ.pop(name, None)
        os.environ.update(before)
