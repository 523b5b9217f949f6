"""`engine=vllm`: vLLM on the trainer's own devices, which it gives up while the trainer updates."""

import shutil
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

import torch

from components.engines.base import EngineContext
from components.engines.vllm.core import Core
from components.engines.vllm.lockstep import Lockstep
from components.engines.vllm.resuming import ResumingEngine, Row, Weights, new_name
from components.engines.vllm.settings import engine_arguments, serves_adapter
from components.engines.vllm.spec import Vllm
from components.errors import ConfigError
from components.models.policy import Policy


class InProcessEngine(ResumingEngine):
    def __init__(
        self, spec: Vllm, policy: Policy, device: torch.device, stop_tokens: Collection[int], site: EngineContext
    ) -> None:
        super().__init__(policy, as_adapter=serves_adapter(spec, policy, device))
        if (ranks := len(site.gather_on_node(None))) % spec.tensor_parallel:
            raise ConfigError(
                f"engine.tensor_parallel={spec.tensor_parallel} has to divide the number of ranks on a machine, "
                f"which is {ranks}. Change it, or hardware.devices."
            )
        self._scratch = tempfile.TemporaryDirectory(prefix="baton-vllm-")
        arguments = engine_arguments(spec, policy, device, site, Path(self._scratch.name, "model"))
        self._core = Core(arguments, device, stop_tokens, site, policy.images)
        # Where vLLM runs the model's own classes, it has rewritten them to read this, the trainer's too.
        for module in policy.model.modules():
            vars(module)["do_not_compile"] = True
        self._lockstep = Lockstep(self._core, device, spec.tensor_parallel) if spec.tensor_parallel > 1 else None
        self._sampler = self._lockstep or self._core
        self._version = -1
        self._waiting: list[Row] = []
        self._running: dict[str, Row] = {}

    def sleep(self) -> None:
        self._withdraw(list(self._rows.values()))
        self._send([row for row in self._rows.values() if not row.finished])
        if self._lockstep:
            self._lockstep.halt()
        self._core.sleep(keep_weights=self._as_adapter)

    def close(self) -> None:
        if self._lockstep:
            self._lockstep.close()
        self._core.close()
        self._scratch.cleanup()

    def _send(self, rows: Sequence[Row]) -> None:
        self._waiting += rows  # Until the next poll: before that the trainer may still need the devices.

    def _advance(self) -> None:
        waiting, self._waiting = self._waiting, []
        for row in waiting:
            self._running[name := new_name()] = row
            self._sampler.add(name, row.rest())
        for piece in self._sampler.step():
            if piece.name in self._running:
                row = self._running.pop(piece.name) if piece.finish_reason else self._running[piece.name]
                row.extend(piece.tokens, piece.logprobs, self._version, piece.finish_reason)

    def _withdraw(self, rows: Sequence[Row]) -> None:
        withdrawn = set(rows)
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
            adapted.save(folder, dict(adapted.weights_to_save()))
        self._core.serve(weights, folder if adapted else None)
        self._version = version
        if self._lockstep:
            self._lockstep.run()
