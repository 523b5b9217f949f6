"""Keeps a set of servers alive and on the current weights. One rank does this for all the ranks that use them."""

import json
import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch

from components.engines.vllm import weight_warnings
from components.engines.vllm.adapters import why_incomplete
from components.engines.vllm.resuming import new_name
from components.engines.vllm.served_model import Weights
from components.engines.vllm.server import Server, ServerError, ServerProcess
from components.engines.vllm.transfer import NcclLink, buckets, load_adapter, load_files, write_bucket, write_files
from components.errors import RunError
from components.utils.devices import current_device

_PAUSE = "/pause?mode=abort&clear_cache=true"
_MOST_FAILURES = 3
"""The run ends when one server fails this often in a row without loading weights in between."""

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Replica:
    """One server of the pool, and the weights that it was last given."""

    server: Server
    process: ServerProcess | None = None
    label: str | None = None
    weights: Path | None = None
    adapter: Path | None = None
    link: NcclLink | None = None
    failures: int = 0
    seen: float = field(default_factory=time.monotonic)

    def answers(self) -> bool:
        if (label := self.server.label()) is None:
            return False
        self.seen = time.monotonic()
        if label != self.label:  # It has been started again.
            self.forget()
        return True

    def prepare(self) -> None:
        """Get it ready for weights. Only a server that Baton has started has the worker extension."""
        if self.process:
            self.server.post("/collective_rpc", {"method": "prepare_for_reloads"})

    def require_whole_adapter(self) -> None:
        if self.process:
            answer = json.loads(self.server.post("/collective_rpc", {"method": "ignored_adapters"}))
            if reason := why_incomplete(answer["results"]):
                raise ServerError(reason)

    def forget(self) -> None:
        if self.link:
            self.link.close()
        self.label = self.weights = self.adapter = self.link = None


class ServerPool:
    def __init__(
        self, replicas: Sequence[Replica], folder: Path, nccl: torch.device | None, timeout: float, *, has_files: bool
    ) -> None:
        """Weights are sent from the GPU `nccl`, or else as files in `folder`.

        `has_files` says that servers can read it.
        """
        self._replicas, self._folder, self._nccl, self._timeout = replicas, folder, nccl, timeout
        # A restarted server waits for the next NCCL sync while the others work. A lone one needs files to go on.
        self._keeps_files = has_files and len(replicas) == 1
        self._label: str | None = None
        self._weights = folder / "none"
        self._adapter: Path | None = None
        self._has_served = False
        self._failure: Exception | None = None
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="vllm-watch", daemon=True)
        self._watcher.start()

    def serve(self, weights: Weights | None, save_adapter: Callable[[Path], None] | None) -> tuple[str, str | None]:
        """Send new weights, or the adapter that `save_adapter` writes to a folder.

        Return the label that servers report once they have them, and the adapter's name.
        """
        with self._lock:
            self.check()
            label, self._label = new_name(), None
            live = [replica for replica in self._replicas if replica.answers()]
            if weights is not None:
                shutil.rmtree(self._weights, ignore_errors=True)
                self._weights = self._folder / f"weights-{label}"
                if self._nccl:
                    with current_device(self._nccl):
                        self._broadcast(weights, live, self._nccl)
                else:
                    write_files(weights, self._weights)
            if self._adapter:
                shutil.rmtree(self._adapter, ignore_errors=True)
            self._adapter = self._folder / f"adapter-{label}" if save_adapter else None
            if save_adapter and self._adapter:
                save_adapter(self._adapter)
            self._label = label
            with ThreadPoolExecutor(len(self._replicas)) as pool:
                list(pool.map(self._fill, live))
            self.check()
            self._has_served = True
            return label, self._adapter.name if self._adapter else None

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def close(self) -> None:
        """Ask the servers to stop, and restart none of them afterwards."""
        self._closed.set()
        for replica in self._replicas:
            if replica.process:
                replica.process.ask_to_stop()  # Which also ends a call that the watcher is waiting on.
        self._watcher.join()
        for replica in self._replicas:
            replica.forget()

    def _broadcast(self, weights: Weights, live: list[Replica], device: torch.device) -> None:
        """Send the weights to the `live` servers by NCCL. A server that fails is removed from that list."""

        def linked() -> list[tuple[Replica, NcclLink]]:
            return [(replica, replica.link) for replica in live if replica.link]

        for replica in live:
            with self._restarting_on_error(replica):
                replica.server.post(_PAUSE)
                replica.prepare()
                replica.link = replica.link or NcclLink(replica.server, device)
                replica.server.post("/start_weight_update")
        for index, bucket in enumerate(buckets((name, weight.to(device)) for name, weight in weights)):
            for replica, link in linked():
                with self._restarting_on_error(replica):
                    link.send(bucket)
            if self._keeps_files:
                write_bucket(bucket, self._weights, index)
            for replica, link in linked():
                with self._restarting_on_error(replica):
                    link.wait()
        for replica, _ in linked():
            with self._restarting_on_error(replica):
                replica.server.post("/finish_weight_update")
                replica.weights = self._weights
        live[:] = [replica for replica, _ in linked()]

    def _fill(self, replica: Replica) -> None:
        server = replica.server
        if replica.weights != self._weights and not self._weights.exists():
            return
        with self._restarting_on_error(replica):
            server.post(_PAUSE)
            if replica.adapter:
                server.post("/v1/unload_lora_adapter", {"lora_name": replica.adapter.name})
            if replica.weights != self._weights:
                replica.prepare()
                load_files(server, self._weights)
            if self._adapter:
                load_adapter(server, self._adapter)
                replica.require_whole_adapter()
            server.post("/resume")
            server.post("/update_weight_version", {"new_version": self._label})
            replica.label, replica.weights, replica.adapter, replica.failures = (
                self._label,
                self._weights,
                self._adapter,
                0,
            )
            if replica.process:
                weight_warnings.report(replica.process.new_log_lines())

    @contextmanager
    def _restarting_on_error(self, replica: Replica) -> Iterator[None]:
        """Restart a server that fails in the middle of a sync, since its weights are then unknown."""
        try:
            yield
        except ServerError as error:
            self._restart(replica, str(error))

    def _restart(self, replica: Replica, cause: str) -> None:
        if self._closed.is_set():
            return
        replica.forget()
        replica.failures += 1
        if replica.process:
            replica.process.stop()
            cause = f"{cause}\n{replica.process.logged_errors()}".strip()
        if (
            not self._has_served or replica.failures >= _MOST_FAILURES
        ):  # A first sync fails for a reason that will stay.
            self._failure = RunError(f"A vLLM server keeps failing. {cause}")
            return
        _log.warning("%s\n%s", cause, "Starting it again." if replica.process else "Trying again.")
        if replica.process:
            replica.process.start()
            replica.seen = time.monotonic()

    def _watch(self) -> None:
        try:
            while not self._closed.wait(0.5) and not self._failure:
                with self._lock:
                    if self._label:
                        self._inspect()
        except Exception as error:
            self._failure = error

    def _inspect(self) -> None:
        for replica in self._replicas:
            if replica.process and replica.process.ended:
                self._restart(replica, f"The vLLM server at {replica.server.url} has died.")
            elif replica.answers():
                if replica.label != self._label:
                    self._fill(replica)
            elif replica.process and time.monotonic() - replica.seen > self._timeout:
                self._restart(replica, f"The vLLM server at {replica.server.url} has not answered in engine.timeout.")
        has_weights = self._weights.exists() or any(replica.weights for replica in self._replicas)
        if not has_weights and not self._failure:
            self._failure = RunError(
                "Every vLLM server has failed, and NCCL refills one only at a sync. Resume the run. With "
                "engine.transfer=files, servers are refilled at any time."
            )
