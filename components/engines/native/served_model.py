"""The native engine's copy of a model, as its decoders run it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from components.kernels.library import accepts, kernels_for
from components.models.attention_layout import Layout
from components.models.capabilities import Capabilities
from components.models.current_pass import CurrentPass, running
from components.models.fast.attention import attention_configs
from components.models.fast.fused_rotary import use_fused_rotary
from components.models.fast.lean_layers import use_lean_forms
from components.models.fast.model_head import output_at
from components.models.moe.experts import use_grouped_experts
from components.models.moe.routing import Routing, watch_routers
from components.models.vision.inputs import VisionInputs
from components.models.vision.towers import text_tower
from components.utils.fast_path import FastPath

PREFILL_TOKENS = {"cpu": 1024, "cuda": 8192}


class ServedModel:
    def __init__(self, model: Any, savings: FastPath, found: Capabilities, *, reports_routes: bool = False) -> None:
        self.model, self.savings = model, savings
        self.vision = VisionInputs(model, packs_images=found.structure.packs_images)
        self.device = model.device
        self.kernels = kernels_for(model.device, savings) if accepts(next(model.parameters())) else None
        self.key_shape = next(((heads, width) for _, heads, width in found.attention_shapes), (0, 0))
        """The number of key heads and their width. A paged cache needs them to be the same in all layers."""
        self._configs = attention_configs(model)
        if savings.lean_layers:
            use_lean_forms(model, found.structure.lean_forms, text_tower(model))
        if self.kernels:
            use_fused_rotary(model)
        if savings.grouped_experts:
            use_grouped_experts(model)
        self.experts = watch_routers(model) if reports_routes else 0
        """How many experts a layer has, if the decoders are to report which of them each token went to."""

    @contextmanager
    def running(self, layout: Layout | None = None) -> Iterator[Routing | None]:
        """Around one forward pass. If routes are reported, it gives their record."""
        routing = Routing() if self.experts else None
        with running(CurrentPass(layout, self._configs, routing, self.kernels)):
            yield routing

    def packed(self, inputs: dict[str, Any], layout: Layout, places: Any = slice(None)) -> tuple[Tensor, Tensor | None]:
        """Compute one packed row. Return the logits at `places`, and `Routing.choices` of all its tokens."""
        with self.running(layout) as routing:
            output = output_at(self.model, inputs | {"use_cache": False}, lambda states: states[:, places])
        return output.logits[0], routing.choices().short() if routing else None
