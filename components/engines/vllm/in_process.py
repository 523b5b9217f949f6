"""`engine=vllm`: vLLM on the trainer's own devices, which it gives up while the trainer updates."""

import shutil
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import torch

from components.engines.base import EngineContext
from components.engines.vllm.adapters import serves_adapter
from components.engines.vllm.arguments import engine_arguments
from components.engines.vllm.core import Core
from components.engines.vllm.lockstep import Lockstep
from components.engines.vllm.resuming import PendingRequest, ResumingEngine, new_name
from components.engines.vllm.routing import RouteReader
from components.engines.vllm.served_model import ServedModel, Weights
from components.engines.vllm.settings import VllmSettings
from components.errors import ConfigError
from components.models.policy import Policy
from components.utils.devices import current_device


class InProcessEngine(ResumingEngine):
    def __init__(
        self,
        settings: VllmSettings,
        policy: Policy,
        device: torch.device,
        stop_tokens: Collection[int],
        site: EngineContext,
    ) -> None:
        model = ServedModel(policy, whole=bool(policy.images), has_adapter=serves_adapter(settings, policy, device))
        super().__init__(model)
        if (ranks := len(site.gather_on_node(None))) % settings.tensor_parallel:
            raise ConfigError(
                f"engine.tensor_parallel={settings.tensor_parallel} has to divide the number of ranks on a machine, "
                f"which is {ranks}. Change it, or hardware.devices."
            )
        self._scratch = tempfile.TemporaryDirectory(prefix="baton-vllm-")
        arguments = engine_arguments(settings, policy, model, device, site, Path(self._scratch.name, "model"))
        self._core = Core(arguments, model, device, stop_tokens, site, policy.images)
        self._lockstep = (
            Lockstep(self._core, device, settings.tensor_parallel) if settings.tensor_parallel > 1 else None
        )
        self._sampler = self._lockstep or self._core
        self._device = device
        self._version = -1
        self._waiting: list[PendingRequest] = []
        self._running: dict[str, PendingRequest] = {}
        self._route_reader = RouteReader.of(policy)
        self._route_chunks: dict[PendingRequest, Sequence[np.ndarray]] = {}

    def sleep(self) -> None:
        self._withdraw(list(self._rows.values()))
        self._send([row for row in self._rows.values() if not row.finished])
        if self._lockstep:
            self._lockstep.halt()
        with current_device(self._device):
            self._core.sleep(keep_weights=self._model.has_adapter)

    def close(self) -> None:
        if self._lockstep:
            self._lockstep.close()
        with current_device(self._device):
            self._core.close()
        self._scratch.cleanup()

    def _send(self, rows: Sequence[PendingRequest]) -> None:
        self._waiting += rows  # Until the next poll: before that the trainer may still need the devices.

    def _advance(self) -> None:
        waiting, self._waiting = self._waiting, []
        with current_device(self._device):
            for row in waiting:
                self._running[name := new_name()] = row
                self._sampler.add(name, row.rest())
            deltas = self._sampler.step()
        for delta in deltas:
            if delta.name in self._running:
                row = self._running.pop(delta.name) if delta.finish_reason else self._running[delta.name]
                row.extend(delta.tokens, delta.logprobs, self._version, delta.finish_reason)
                self._route_chunks[row] = delta.routes
                if delta.finish_reason:
                    self._keep_routes(row)

    def _keep_routes(self, row: PendingRequest) -> None:
        chunks = self._route_chunks.pop(row, ())
        if self._route_reader:
            row.add_routes(self._route_reader.from_chunks(list(chunks)))

    def _withdraw(self, rows: Sequence[PendingRequest]) -> None:
        withdrawn = set(rows)
        for row in rows:
            self._keep_routes(row)
        self._waiting = [row for row in self._waiting if row not in withdrawn]
        if names := [name for name, row in self._running.items() if row in withdrawn]:
            self._sampler.abort(names)
            self._running = {name: row for name, row in self._running.items() if row not in withdrawn}

    def _serve(self, weights: Weights | None, adapted: Policy | None, version: int) -> None:
        if self._lockstep:
            self._lockstep.halt()
        folder = Path(self._scratch.name, "adapter")  # vLLM reads an adapter only from files.
        shutil.rmtree(folder, ignore_errors=True)
        if adapted:
            self._model.save_adapter(adapted, folder)
        with current_device(self._device):
            self._core.serve(weights, folder if adapted else None)
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)  # The thread that generates may use another CUDA stream.
        self._version = version
        if self._lockstep:
            self._lockstep.run()
