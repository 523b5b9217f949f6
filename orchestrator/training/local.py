"""Runs a prepared folder on this machine: in this process, or as one process per rank."""

import dataclasses
import json
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from components.errors import RunError
from components.utils.processes import start_module
from orchestrator.config.hardware import Hardware
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.training.place import Place, stay_on_loopback
from orchestrator.training.stop import Stop
from orchestrator.training.worker import STOPPED_EXIT_CODE, work

_GRACE = 5.0
"""Seconds that the other ranks get to end by themselves after one has failed or stopped."""


def run_here(folder: RunFolder, hardware: Hardware) -> int:
    """The exit code."""
    size = hardware.local_ranks()
    stay_on_loopback(folder.config())
    if size == 1:
        return work(folder)
    # The ranks meet through a file, so nothing listens on the network. A signal to this process reaches them by `Stop`.
    with tempfile.TemporaryDirectory(prefix="baton-") as scratch, Stop(folder).listening():
        places = [Place(rank, size, rank, size, Path(scratch, "rendezvous").as_uri()) for rank in range(size)]
        codes = _watch([start_rank(folder, place) for place in places])
    status = folder.record()["status"]
    if status in (Status.QUEUED, Status.RUNNING) and not folder.is_held():
        if request := folder.stop_request():  # It came while the ranks were still finding each other.
            folder.set_status(*request)
            return STOPPED_EXIT_CODE
        folder.set_status(Status.FAILED, reason := _cause(codes))
        raise RunError(reason)
    return 0 if status == Status.FINISHED else 1 if status == Status.FAILED else codes[0] or STOPPED_EXIT_CODE


def start_rank(folder: RunFolder, place: Place, **options: Any) -> subprocess.Popen[Any]:
    return start_module(
        "orchestrator.training.worker", str(folder.path), json.dumps(dataclasses.asdict(place)), **options
    )


def _watch(ranks: list[subprocess.Popen[Any]]) -> list[int | None]:
    """Wait for the ranks, and return the exit code of each that ended by itself."""
    deadline = float("inf")
    try:
        while None in (codes := [rank.poll() for rank in ranks]) and time.monotonic() < deadline:
            if any(codes):
                deadline = min(deadline, time.monotonic() + _GRACE)
            time.sleep(0.05)
        return codes
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()


def _cause(codes: list[int | None]) -> str:
    rank, code = min(
        ((rank, code) for rank, code in enumerate(codes) if code), key=lambda pair: pair[1], default=(0, 0)
    )
    if code == -signal.SIGKILL:
        return f"Rank {rank} was killed, perhaps for lack of memory: lower batch.max_tokens, then resume."
    return f"Rank {rank} ended with exit code {code}."
