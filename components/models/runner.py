"""Running a Hugging Face model on a micro-batch, with whichever savings are on.

With none, that is a padded batch through the model's own forward pass: right for any architecture, and the oracle of
each saving.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from components.kernels.library import kernels_for
from components.models.attention_layout import Layout, Unsupported
from components.models.current_pass import CurrentPass, running
from components.models.fast.attention import attention_configs
from components.models.fast.chunked_head import Head
from components.models.fast.context_parallel import SharedRow
from components.models.fast.cpu_attention import CpuAttention
from components.models.fast.fused_rotary import use_fused_rotary
from components.models.fast.lean_layers import LeanForms, use_lean_layers
from components.models.fast.mixers import use_unpacking
from components.models.fast.model_head import LogitTransform, states_before_head
from components.models.fast.prefix_tree import AttentionKernel, PrefixTree
from components.models.logprobs import Forward, Predictions
from components.models.moe.experts import use_grouped_experts
from components.models.moe.routing import Routing, watch_routers
from components.models.vision.inputs import VisionInputs
from components.models.vision.towers import has_towers, text_tower
from components.types import TokenSequence
from components.utils.fast_path import FastPath
from components.utils.notices import notice


@dataclass(frozen=True)
class Structure:
    """What the savings have to know of an architecture's modules."""

    mixers: tuple[str, ...] = ()
    """The names of the modules that mix tokens without transformers' attention interface."""
    lean_forms: LeanForms = field(default_factory=dict)
    has_routers: bool = False
    """Whether it is a mixture of experts whose routing can be recorded and replayed."""
    packs_images: bool = True
    """Whether attention is causal inside an image too, as that of a packed row is."""


@dataclass(frozen=True)
class _Batch:
    inputs: dict[str, Any]
    paths: Sequence[np.ndarray]
    """For each sequence, the places of its tokens in the flattened batch."""
    places: np.ndarray
    """The places that this rank computes."""
    layout: Layout | None = None


class ModelRunner:
    def __init__(self, model: Any, savings: FastPath, structure: Structure) -> None:
        """Changes how the model's modules compute, but neither their weights nor what a plain call returns."""
        self.model, self.savings = model, savings
        self.vision = VisionInputs(model, packs_images=structure.packs_images)
        self.flex: AttentionKernel | None = None
        self.logit_transform: LogitTransform | None = None
        """Read from the model in its first pass, since a miniature's need not be the same."""
        self._configs, self._has_routers = attention_configs(model), structure.has_routers
        if savings.packing:
            use_unpacking(model, structure.mixers)
        if savings.lean_layers:
            use_lean_layers(model, structure.lean_forms, text_tower(model) if has_towers(model.config) else model)
        if savings.cpu_kernels:
            use_fused_rotary(model)
        if savings.grouped_experts:
            use_grouped_experts(model)
        if structure.has_routers:
            watch_routers(model)

    def packs(self, sequences: Iterable[TokenSequence]) -> bool:
        """Whether these would be computed as one packed row, and not as a padded batch."""
        return self.savings.packing and (self.vision.packs_images or not any(each.images for each in sequences))

    def forward(
        self,
        sequences: Sequence[TokenSequence],
        device: torch.device,
        dtype: torch.dtype,
        *,
        replays: bool = False,
        context_group: Any = None,
    ) -> Forward:
        """With `replays`, each token goes to the experts that its sequence's `routes` name."""
        if self.packs(sequences):
            batch = self._packed(sequences, device, replays, context_group)
        else:
            batch = self._padded(sequences, device)
        routing = None
        if self._has_routers:
            routes = [each.routes if replays else None for each in sequences]
            routing = Routing.replaying(routes, batch.paths, batch.places, device)
        kernels = kernels_for(device, self.savings)
        with running(CurrentPass(batch.layout, self._configs, routing, kernels)):
            states, head = self._up_to_head(batch.inputs | {"use_cache": False})
        row = batch.layout if isinstance(batch.layout, SharedRow) else None
        return Forward(states, head, Predictions.of(sequences, batch.paths, row), dtype, routing, row, kernels)

    def _padded(self, sequences: Sequence[TokenSequence], device: torch.device) -> _Batch:
        tokens = pad_sequence([torch.tensor(each.tokens).long() for each in sequences], batch_first=True).to(device)
        rows, length = tokens.shape
        real = np.arange(length) < np.array([len(each.tokens) for each in sequences])[:, None]
        inputs = self.vision.padded_inputs(tokens, [image for each in sequences for image in each.images])
        places = np.arange(rows * length)
        paths = [row[own] for row, own in zip(places.reshape(rows, length), real, strict=True)]
        return _Batch(inputs | {"attention_mask": torch.from_numpy(real).long().to(device)}, paths, places)

    def _packed(self, sequences: Sequence[TokenSequence], device: torch.device, replays: bool, group: Any) -> _Batch:
        """One row without padding, in which each shared prefix stands once."""

        def routed_alike(first: int, second: int) -> int:
            return sequences[first].routed_alike(sequences[second])

        tokens = [each.tokens[:-1].tolist() for each in sequences]
        kernels = kernels_for(device, self.savings) if self.savings.sparse_attention else None
        tree = PrefixTree(
            tokens,
            device,
            shared=self.savings.shared_prefixes,
            sparse=self.savings.sparse_attention,
            kernel=self.flex or (CpuAttention(kernels) if kernels else None),
            most_shared=routed_alike if replays else None,
        )
        if group is None:
            inputs = self.vision.packed_inputs(tree, tokens, [image for each in sequences for image in each.images])
            return _Batch(inputs, tree.paths, np.arange(len(tree.tokens)), tree)
        row = SharedRow(tree, group)
        own = torch.from_numpy(row.places).to(device)
        inputs = self.vision.step_inputs(tree.tokens[own][None], tree.positions[own][None])
        return _Batch(inputs, tree.paths, row.places, row)

    def _up_to_head(self, inputs: dict[str, Any]) -> tuple[Tensor, Head | Tensor]:
        layer = self.model.get_output_embeddings()
        if self.savings.chunked_head:
            states, returned = states_before_head(self.model, inputs)
            try:
                self.logit_transform = self.logit_transform or LogitTransform.read_from(returned, len(layer.weight))
            except Unsupported as reason:
                self._give_up_chunked_head(reason)
            else:
                return states, Head(layer.weight, getattr(layer, "bias", None), self.logit_transform)
        seen: list[Tensor] = []
        with layer.register_forward_pre_hook(lambda head, given: seen.append(given[0])):
            logits = self.model(**inputs).logits.flatten(0, 1)
        return seen[0].flatten(0, 1) if seen else logits[:, :0], logits

    def _give_up_chunked_head(self, reason: Unsupported) -> None:
        notice(f"The update goes on without the chunked head, and takes more memory: {reason}.")
        self.savings = replace(self.savings, chunked_head=False)
