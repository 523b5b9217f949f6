"""Keeps a set of servers alive and on the current weights. One rank does this for all the ranks that use them."""

import logging
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from components.engines.vllm import weight_warnings
from components.engines.vllm.resuming import Weights, new_name
from components.engines.vllm.server import Server, ServerError, ServerProcess
from components.engines.vllm.transfer import NcclLink, buckets, load_adapter, load_files, write_files
from components.errors import RunError
from components.models.policy import Policy

_PAUSE = "/pause?mode=abort&clear_cache=true"
_STRIKES = 3
"""Failures of one server in a row, with no weights loaded in between, that end the run."""

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Member:
    """A server, and what it was last given."""

    server: Server
    process: ServerProcess | None = None
    label: str | None = None
    weights: Path | None = None
    adapter: Path | None = None
    link: NcclLink | None = None
    strikes: int = 0
    seen: float = field(default_factory=time.monotonic)

    def answers(self) -> bool:
        if (label := self.server.label()) is None:
            return False
        self.seen = time.monotonic()
        if label != self.label:  # It has been started again.
            self.forget()
        return True

    def forget(self) -> None:
        if self.link:
            self.link.close()
        self.label = self.weights = self.adapter = self.link = None


class Fleet:
    def __init__(
        self, members: Sequence[Member], folder: Path, nccl: torch.device | None, timeout: float, *, has_files: bool
    ) -> None:
        """Weights go from the GPU `nccl`, or else through `folder`. `has_files` says that servers can read it."""
        self._members, self._folder, self._nccl, self._timeout = members, folder, nccl, timeout
        # A restarted server waits for the next NCCL sync while the others work. A lone one needs a copy to go on.
        self._keeps_copy = has_files and len(members) == 1
        self._copy: list[tuple[str, Tensor]] = []
        self._label: str | None = None
        self._weights = folder / "none"
        self._adapter: Path | None = None
        self._has_served = False
        self._failure: Exception | None = None
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="vllm-watch", daemon=True)
        self._watcher.start()

    def serve(self, weights: Weights | None, adapted: Policy | None) -> tuple[str, str | None]:
        """Returns the label that servers have once they are ready, and the name of the adapter."""
        with self._lock:
            self.check()
            label, self._label = new_name(), None
            live = [member for member in self._members if member.answers()]
            if weights is not None:
                shutil.rmtree(self._weights, ignore_errors=True)
                self._weights, self._copy = self._folder / f"weights-{label}", []
                if self._nccl:
                    self._broadcast(weights, live, self._nccl)
                else:
                    write_files(weights, self._weights)
            if self._adapter:
                shutil.rmtree(self._adapter, ignore_errors=True)
            self._adapter = self._folder / f"adapter-{label}" if adapted else None
            if adapted and self._adapter:
                adapted.save(self._adapter, dict(adapted.weights_to_save()))
            self._label = label
            with ThreadPoolExecutor(len(self._members)) as pool:
                list(pool.map(self._fill, live))
            self.check()
            self._has_served = True
            return label, self._adapter.name if self._adapter else None

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def close(self) -> None:
        """After this no server is started again."""
        self._closed.set()
        for member in self._members:
            if member.process:
                member.process.ask_to_stop()  # Which also ends a call that the watcher is waiting on.
        self._watcher.join()
        for member in self._members:
            member.forget()

    def _broadcast(self, weights: Weights, live: list[Member], device: torch.device) -> None:
        """A server that fails is taken out of `live`."""

        def linked() -> list[tuple[Member, NcclLink]]:
            return [(member, member.link) for member in live if member.link]

        for member in live:
            with self._excused(member):
                member.server.post(_PAUSE)
                member.link = member.link or NcclLink(member.server, device)
                member.server.post("/start_weight_update")
        for bucket in buckets((name, weight.to(device)) for name, weight in weights):
            for member, link in linked():
                with self._excused(member):
                    link.send(bucket)
            for member, link in linked():
                with self._excused(member):
                    link.wait()
            if self._keeps_copy:
                self._copy += [(name, weight.cpu()) for name, weight in bucket.items()]
        for member, _ in linked():
            with self._excused(member):
                member.server.post("/finish_weight_update")
                member.weights = self._weights
        live[:] = [member for member, _ in linked()]

    def _fill(self, member: Member) -> None:
        server = member.server
        if member.weights != self._weights and not self._weights.exists():
            if not self._copy:
                return
            write_files(self._copy, self._weights)
        with self._excused(member):
            server.post(_PAUSE)
            if member.adapter:
                server.post("/v1/unload_lora_adapter", {"lora_name": member.adapter.name})
            if member.weights != self._weights:
                load_files(server, self._weights)
            if self._adapter:
                load_adapter(server, self._adapter)
            server.post("/resume")
            server.post("/update_weight_version", {"new_version": self._label})
            member.label, member.weights, member.adapter, member.strikes = self._label, self._weights, self._adapter, 0
            if member.process:
                weight_warnings.report(member.process.new_log_lines())

    @contextmanager
    def _excused(self, member: Member) -> Iterator[None]:
        """A server that fails in the middle of a sync may hold anything, so it starts over."""
        try:
            yield
        except ServerError as error:
            self._restart(member, str(error))

    def _restart(self, member: Member, cause: str) -> None:
        if self._closed.is_set():
            return
        member.forget()
        member.strikes += 1
        if member.process:
            member.process.stop()
            cause = f"{cause}\n{member.process.last_words()}".strip()
        if not self._has_served or member.strikes >= _STRIKES:  # A first sync fails for a reason that will stay.
            self._failure = RunError(f"A vLLM server cannot be kept at work. {cause}")
            return
        _log.warning("%s\n%s", cause, "Starting it again." if member.process else "Trying again.")
        if member.process:
            member.process.start()
            member.seen = time.monotonic()

    def _watch(self) -> None:
        try:
            while not self._closed.wait(0.5) and not self._failure:
                with self._lock:
                    if self._label:
                        self._inspect()
        except Exception as error:
            self._failure = error

    def _inspect(self) -> None:
        for member in self._members:
            if member.process and member.process.ended:
                self._restart(member, f"The vLLM server at {member.server.url} has died.")
            elif member.answers():
                if member.label != self._label:
                    self._fill(member)
            elif member.process and time.monotonic() - member.seen > self._timeout:
                self._restart(member, f"The vLLM server at {member.server.url} has not answered in engine.timeout.")
        has_weights = self._weights.exists() or self._copy or any(member.weights for member in self._members)
        if not has_weights and not self._failure:
            self._failure = RunError(
                "Every vLLM server has failed, and NCCL refills one only at a sync. Resume the run. With "
                "engine.transfer=files, servers are refilled at any time."
            )
