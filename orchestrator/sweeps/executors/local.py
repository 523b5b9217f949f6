"""Executes runs on this machine, as many at once as its GPUs or cores allow."""

import json
import os
import select
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from components.errors import RunError
from components.utils.cores import usable_cores
from components.utils.processes import start_module
from orchestrator.config.hardware import Hardware, hardware_of
from orchestrator.runs import attempts
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.sweeps.executors.base import Executor

_POLL_SECONDS = 0.1
_RETRIES = 2
_PRELOAD = ("orchestrator.controller.training_run", "orchestrator.controller.eval_run")


class LocalExecutor(Executor):
    def __init__(self, root: Path, hardware: Hardware, max_parallel: int | None) -> None:
        """`max_parallel` is the largest number of runs that the search can use at once."""
        self._free_gpus = _gpu_names(hardware.gpus())
        self._has_gpus = bool(self._free_gpus)
        self._gpus_of: dict[RunFolder, list[str]] = {}
        self._cores = usable_cores()
        ranks = _ranks(hardware)
        fitting = len(self._free_gpus) // ranks or self._cores // (ranks * (hardware.threads or 1)) or 1
        super().__init__(root, hardware.parallel or min(fitting, max_parallel or fitting))
        self._server: subprocess.Popen[Any] | None = None
        self._unread = b""

    def poll(self) -> None:
        if not (
            self._server and self._server.stdout and select.select([self._server.stdout], [], [], _POLL_SECONDS)[0]
        ):
            return
        if not (data := os.read(self._server.stdout.fileno(), 65536)):
            raise RunError(f"The process that starts the runs ended with code {self._server.wait()}. Resume to go on.")
        *lines, self._unread = (self._unread + data).split(b"\n")
        for reply in map(json.loads, lines):
            run = RunFolder(Path(reply["path"]))
            self._free_gpus += self._gpus_of.pop(run)
            self._retry(run, _cause(run, reply["code"]), _RETRIES)

    def close(self, status: Status, reason: str) -> None:
        status = status if status == Status.CANCELLED else Status.STOPPED
        with suppress(OSError):  # On a full disk, the server's signal alone stops them.
            for run in self.running:
                if not run.stop_request():
                    run.request_stop(status, reason)
        if self._server:
            if not any(run.is_held() for run in self.running):
                self._server.kill()  # Nothing has to be saved, so there is no waiting for its imports.
            self._server.communicate()
        for run in (*self.running, *self.waiting):
            if not attempts.is_over(run):
                run.set_status(status, reason)

    def _can_start(self, run: RunFolder) -> bool:
        return not self._has_gpus or _ranks(hardware_of(run.config())) <= len(self._free_gpus)

    def _start(self, run: RunFolder) -> None:
        ranks = _ranks(hardware_of(run.config()))
        self._gpus_of[run], self._free_gpus = self._free_gpus[:ranks], self._free_gpus[ranks:]
        threads = max(1, self._cores // (self.parallel * ranks))
        environment = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(threads)).partition(",")[0]}
        if self._has_gpus:
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(self._gpus_of[run])
        # A process that has touched CUDA, or macOS's libraries, cannot be forked.
        preload = _PRELOAD if sys.platform == "linux" and not self._has_gpus else ()
        self._server = self._server or start_module(
            "orchestrator.sweeps.executors.fork_server",
            *preload,
            environment={"PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": environment["OMP_NUM_THREADS"]},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            process_group=0,  # Ctrl-C reaches the driver alone, which stops the runs.
        )
        request = json.dumps({"path": str(run.path), "environment": environment})
        self._server.stdin.write(request.encode() + b"\n")  # type: ignore[union-attr]
        self.log_event(run, "started")


def _ranks(hardware: Hardware) -> int:
    """Returns a run's number of ranks. In a sweep, a run takes one GPU unless it asks for more."""
    return 1 if hardware.devices is None and hardware.strategy == "auto" else hardware.local_ranks()


def _gpu_names(count: int) -> list[str]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else list(map(str, range(count))))[:count]


def _cause(run: RunFolder, code: int) -> str:
    if code == -signal.SIGKILL:
        return "its process was killed, perhaps for lack of memory"
    if code < 0:
        return f"its process was ended by {signal.Signals(-code).name}"
    return run.record().get("reason") or f"its process ended with exit code {code}; see {run.log_file}"
