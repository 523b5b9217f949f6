"""The engines that a config can choose."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.engines.base import ALONE, Engine, EngineContext, EngineSpec
from components.engines.vllm.settings import GpuShare
from components.engines.vllm.spec import Vllm, why_unusable
from components.utils.bounds import PositiveInt

if TYPE_CHECKING:
    import torch

    from components.engines.native.engine import NativeEngine
    from components.models.policy import Policy


@dataclass(frozen=True)
class Native(EngineSpec):
    max_sequences: PositiveInt = 256
    cache_tokens: PositiveInt | None = None
    """The most tokens in the KV cache. At its start, a run replaces None (no limit) with what its memory allows."""

    reports_support = True

    def start(
        self, policy: Policy, device: torch.device, stop_tokens: Collection[int], site: EngineContext = ALONE
    ) -> NativeEngine:
        from components.engines.native.engine import NativeEngine

        model = policy.serving_model().to(device)
        return NativeEngine(model, policy, stop_tokens, self.max_sequences, self.cache_tokens)

    def generates_during_update(self, device: torch.device) -> bool:
        """On a GPU, its KV cache takes the memory that the update's activations need."""
        return device.type == "cpu"

    def describe(self) -> str:
        return "native"


@dataclass(frozen=True)
class Auto(EngineSpec):
    """Chooses vLLM or the native engine when the run starts, since a job may be submitted from another machine."""

    max_sequences: PositiveInt = 256
    gpu_share: GpuShare | None = None
    cache_tokens: PositiveInt | None = None

    reports_support = True

    def chosen(self, *, gpu: bool) -> EngineSpec:
        if gpu and not why_unusable():
            return Vllm(self.max_sequences, self.gpu_share)
        return Native(self.max_sequences, self.cache_tokens)

    def start(
        self, policy: Policy, device: torch.device, stop_tokens: Collection[int], site: EngineContext = ALONE
    ) -> Engine:
        return self.chosen(gpu=device.type == "cuda" and not policy.images).start(policy, device, stop_tokens, site)
