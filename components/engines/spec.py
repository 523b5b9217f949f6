"""The engines that a config can choose."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.bounds import PositiveInt
from components.engines.base import ALONE, Engine, EngineSpec, Site
from components.engines.vllm.spec import GpuShare, Vllm, why_unusable

if TYPE_CHECKING:
    import torch

    from components.engines.native import NativeEngine
    from components.models.policy import Policy


@dataclass(frozen=True)
class Native(EngineSpec):
    max_sequences: PositiveInt = 256

    def start(
        self, policy: Policy, device: torch.device, stop_tokens: Collection[int], site: Site = ALONE
    ) -> NativeEngine:
        from components.engines.native import NativeEngine

        return NativeEngine(policy.serving_model().to(device), stop_tokens, self.max_sequences, policy.savings)

    def describe(self) -> str:
        return "native"


@dataclass(frozen=True)
class Auto(EngineSpec):
    """Stays open in the config, since the machine that submits a job is not the one that runs it."""

    max_sequences: PositiveInt = 256
    gpu_share: GpuShare = 0.3

    def chosen(self, *, gpu: bool) -> EngineSpec:
        return Vllm(self.max_sequences, self.gpu_share) if gpu and not why_unusable() else Native(self.max_sequences)

    def start(self, policy: Policy, device: torch.device, stop_tokens: Collection[int], site: Site = ALONE) -> Engine:
        return self.chosen(gpu=device.type == "cuda" and not policy.images).start(policy, device, stop_tokens, site)
