"""Routing replay: asking vLLM for the experts that it chose, and reading its answer."""

import base64
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from components.errors import RunError
from components.models.moe.experts import expert_modules
from components.models.policy import Policy
from components.types import Routes
from components.utils.notices import notice

OPTION = "enable_return_routed_experts"

_REFUSAL = re.compile(
    r"(AuxOutput Connector|Routed-experts capture|No supported MoE router|--enable-return-routed)[^;\[\n]*"
)


@dataclass(frozen=True)
class RouteReader:
    """vLLM reports (tokens, layers, experts per token), with zeros for the layers that have no experts."""

    layers: tuple[int, ...]
    """The numbers of the layers that have experts."""
    experts: int

    @classmethod
    def of(cls, policy: Policy) -> "RouteReader | None":
        """None unless the policy replays routing."""
        modules = expert_modules(policy.model) if policy.replays_routing else {}
        if not modules:
            return None
        layers = tuple(next(int(part) for part in name.split(".") if part.isdigit()) for name in modules)
        return cls(layers, max(module.num_experts for module in modules.values()))

    def from_chunks(self, chunks: Sequence[np.ndarray]) -> Routes | None:
        if not chunks:
            return None
        routes = Routes.of(np.concatenate(chunks)[:, self.layers], self.experts)
        if (routes.array[..., 1:] == routes.array[..., :-1]).any():  # As in a layer that vLLM has not recorded.
            raise RunError(
                "vLLM reports the same expert twice for one token, so its routes cannot be replayed. Set "
                "model.routing_replay=false, or engine=native."
            )
        return routes

    def from_answer(self, encoded: str | None) -> Routes | None:
        """Read a server's `routed_experts`, which is a NumPy file in base64."""
        return self.from_chunks([np.load(io.BytesIO(base64.b64decode(encoded)))] if encoded else [])


def is_refusal(error: str) -> bool:
    """Whether vLLM did not start because it cannot report experts. If so, the user is told."""
    if found := _REFUSAL.search(error):
        say_not_reported(found[0].strip(" ."))
    return bool(found)


def say_not_reported(reason: str) -> None:
    notice(
        f"vLLM cannot report the experts that it chooses ({reason}), so the run goes on without routing replay. "
        "engine=native reports them."
    )
