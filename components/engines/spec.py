"""The engines that a config can choose."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.bounds import PositiveInt
from components.engines.base import Engine, EngineSpec

if TYPE_CHECKING:
    import torch

    from components.models.policy import Policy


@dataclass(frozen=True)
class Native(EngineSpec):
    max_sequences: PositiveInt = 256

    def start(self, policy: Policy, device: torch.device, stop_tokens: Collection[int]) -> Engine:
        from components.engines.native import NativeEngine

        return NativeEngine(policy.serving_model().to(device), stop_tokens, self.max_sequences, fast=policy.fast)
