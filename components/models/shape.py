"""The sizes of a model that decide how much memory it needs, found from its config with no weight loaded."""

import contextlib
import copy
import functools
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.pytorch_utils import Conv1D

from components.errors import ConfigError
from components.models import sharding
from components.models.capabilities import Capabilities, capabilities
from components.models.hidden_matrices import expert_matrices, hidden_matrices
from components.models.lora_targets import adapted_names, saved_module_names
from components.models.moe.experts import expert_modules
from components.models.quantization.checkpoints import BITSANDBYTES, stored_settings
from components.models.spec import ModelSpec
from components.models.vision.towers import frozen_names, has_towers, tower_names, tower_weights, weights_under
from components.models.weight_files import plan_files

_RECURRENT_STATES = (
    ("linear_num_value_heads", "linear_key_head_dim", "linear_value_head_dim"),
    ("mamba_n_heads", "mamba_d_head", "mamba_d_state"),
    ("mamba_num_heads", "mamba_head_dim", "ssm_state_size"),
    ("num_heads", "head_dim", "state_size"),
    ("intermediate_size", "state_size"),
)
"""For each kind of recurrent layer, the settings whose product is the size of its state."""
_PROBED_TOKENS = 256


@dataclass(frozen=True)
class Trained:
    """What a run trains of a model."""

    weights: int
    hidden: Counter[tuple[int, ...]]
    """How many of its hidden matrices, or of their adapters' factors, have each shape."""
    adapter_inputs: int = 0
    """The values that all adapters together keep of one token for the backward pass."""


@dataclass(frozen=True)
class Shape:
    weights: int
    block_weights: int
    """The number of parameters in the largest transformer block."""
    outer_weights: int
    """The number of parameters outside the text tower's blocks: embedding, head and any vision tower."""
    tower_weights: int
    """The number of parameters in any vision and audio towers, and in their connectors."""
    largest_weight: int
    active_weights: int
    """The number of parameters that one token uses, which leaves out the experts that it is not routed to."""
    layers: int
    width: int
    mlp_width: int
    """The MLP's hidden width for one token. With experts, it is the sum over those that the token is routed to."""
    experts_per_token: int
    """0 for a model without experts."""
    query_width: int
    kv_width: int
    """The number of key heads times their width."""
    heads: int
    kv_heads: int
    kv_layers: int
    """The layers that have a KV cache, which recurrent ones do not."""
    recurrent_state: int
    """The values that the other layers together keep for a sequence of any length."""
    has_query_norm: bool
    vocabulary: int
    context: int | None
    capabilities: Capabilities
    """Which savings hold for it."""
    model: Any = field(compare=False, repr=False)
    """On the meta device."""
    _files: dict[int, list[tuple[int, int]]] = field(default_factory=dict, compare=False, repr=False)
    _trained: dict[str, Trained] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, config: Any, *, trust_remote_code: bool = False) -> "Shape":
        model = _without_weights(config, trust_remote_code)
        text = config.get_text_config()
        tower = tower_names(model)
        names = {module: name for name, module in model.named_modules()}
        blocks = [block for block in sharding.blocks(model) if not names[block].startswith(tower)]
        width, heads = text.hidden_size, _size(text, "num_attention_heads") or 1
        head_width, kv_heads = _size(text, "head_dim") or width // heads, _size(text, "num_key_value_heads") or heads
        layers = _size(text, "num_hidden_layers") or len(blocks)
        kinds = getattr(text, "layer_types", None) or ["attention"] * layers
        kv_layers = sum(not re.search("linear|mamba|conv", kind) for kind in kinds)
        found = capabilities(type(model), config)
        # The config's own width of a head is not that of its keys under latent attention.
        attention = found.attention_shapes or [(heads, kv_heads, head_width)]
        experts = list(expert_modules(model).values())
        chosen = _size(text, "num_experts_per_tok", "top_k_experts") or 1
        idle = sum(_count(each) * (each.num_experts - chosen) // each.num_experts for each in experts)
        sizes = ([_size(text, name) or 0 for name in names] for names in _RECURRENT_STATES)
        state = next(filter(None, map(math.prod, sizes)), 0)
        return cls(
            weights=_count(model),
            block_weights=max(map(_count, blocks), default=0),
            outer_weights=_count(model) - _count(nn.ModuleList(blocks)),
            tower_weights=sum(weight.numel() for weight in tower_weights(model)),
            largest_weight=max(weight.numel() for weight in model.parameters()),
            active_weights=_count(model) - idle,
            layers=layers,
            width=width,
            mlp_width=_mlp_width(text, blocks, chosen if experts else 0),
            experts_per_token=chosen if experts else 0,
            query_width=max(count * size for count, _, size in attention),
            kv_width=max(count * size for _, count, size in attention),
            heads=heads,
            kv_heads=kv_heads,
            kv_layers=kv_layers,
            recurrent_state=(layers - kv_layers) * state,
            has_query_norm=any(name.endswith(".q_norm") for name in names.values()),
            vocabulary=text.vocab_size,
            context=_size(text, "max_position_embeddings"),
            capabilities=found,
            model=model,
        )

    def trained(self, spec: ModelSpec) -> Trained:
        if (key := repr((spec.lora, spec.vision.train))) not in self._trained:
            self._trained[key] = self._adapter(spec) if spec.lora.rank else self._all_weights(spec)
        return self._trained[key]

    def files(self, writers: int) -> list[tuple[int, int]]:
        """The writer and the bytes of each file of a checkpoint's model."""
        if writers not in self._files:
            sizes = {name: weight.nbytes for name, weight in self.model.state_dict().items()}
            planned = plan_files(self.model, writers)
            self._files[writers] = [(file.writer, sum(sizes[name] for name in file.weights)) for file in planned]
        return self._files[writers]

    def packed_weights(self, spec: ModelSpec) -> int:
        """How many of its weights stay in 4 bits."""
        if not spec.lora.rank:
            return 0
        linear, experts = self._hidden_weights
        return linear + experts if spec.quantize else linear * bool(self._stored.get("load_in_4bit"))

    def largest_packed(self, spec: ModelSpec) -> int:
        """The number of weights in the largest matrix that stays in 4 bits."""
        return self._largest_hidden if self.packed_weights(spec) else 0

    @property
    def comes_quantised(self) -> bool:
        return bool(self._stored)

    @property
    def can_be_read_in_parts(self) -> bool:
        """Whether a rank can read its shard alone. Of a checkpoint in pickle files it cannot, which no config shows."""
        return self._stored.get("quant_method") != BITSANDBYTES

    @functools.cached_property
    def mixer_bytes(self) -> int:
        """What a layer that mixes tokens without attention saves of one token for the backward pass, in bfloat16.

        That depends on how transformers computes the layer, so it is counted in a pass on the meta device.
        """
        saved: dict[Any, int] = {}

        def note(tensor: Tensor) -> Tensor:
            if not isinstance(tensor._base if tensor._is_view() else tensor, nn.Parameter):
                saved[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
            return tensor

        for name in self.capabilities.structure.mixers[:1]:
            mixer = copy.deepcopy(self.model.get_submodule(name)).bfloat16()
            states = torch.empty(1, _PROBED_TOKENS, self.width, dtype=torch.bfloat16, device="meta", requires_grad=True)
            # A GPU kernel refuses such a pass. It saves about as much as attention, which is assumed then.
            with contextlib.suppress(Exception), torch.autograd.graph.saved_tensors_hooks(note, lambda each: each):
                mixer(states)
        return sum(saved.values()) // _PROBED_TOKENS

    @functools.cached_property
    def _stored(self) -> dict[str, Any]:
        return stored_settings(self.model.config)

    @functools.cached_property
    def _hidden_weights(self) -> tuple[int, int]:
        """How many are in linear layers, and how many in experts."""
        experts = sum(self._matrix(name).numel() for name in expert_matrices(self.model))
        return sum(self._matrix(name).numel() for name in hidden_matrices(self.model)) - experts, experts

    @functools.cached_property
    def _largest_hidden(self) -> int:
        return max(self._matrix(name).numel() for name in hidden_matrices(self.model))

    def _matrix(self, name: str) -> torch.Size:
        """(outputs, inputs) of a linear layer, or (experts, outputs, inputs)."""
        owner, _, own_name = name.rpartition(".")
        parent = self.model.get_submodule(owner)
        found = getattr(parent, own_name)
        if isinstance(found, Tensor):
            return (found.mT if parent.is_transposed else found).shape
        shape: torch.Size = (found.weight.T if isinstance(found, Conv1D) else found.weight).shape
        return shape

    def _all_weights(self, spec: ModelSpec) -> Trained:
        frozen = weights_under(self.model, frozen_names(self.model, trains_vision=spec.vision.train))
        hidden = Counter(tuple(self._matrix(name)) for name in hidden_matrices(self.model, vision=spec.vision.train))
        return Trained(self.weights - sum(weight.numel() for weight in frozen), hidden)

    def _adapter(self, spec: ModelSpec) -> Trained:
        try:
            adapted, saved = adapted_names(self.model, spec), saved_module_names(self.model, spec)
        except ConfigError:  # Loading the adapter says what is wrong with it.
            return Trained(0, Counter())
        rank, kept, magnitudes = spec.lora.rank, 0, 0
        factors: Counter[tuple[int, ...]] = Counter()
        for *experts, outputs, inputs in map(self._matrix, adapted):
            factors.update([(*experts, rank, inputs), (*experts, outputs, rank)])
            kept += (inputs + rank) * (self.experts_per_token if experts else 1)
            magnitudes += outputs * spec.lora.dora
        whole = _count(nn.ModuleList(self.model.get_submodule(name) for name in saved))
        return Trained(
            sum(math.prod(shape) * count for shape, count in factors.items()) + magnitudes + whole, factors, kept
        )


def _mlp_width(config: Any, blocks: list[nn.Module], experts_per_token: int) -> int:
    dense = _size(config, "intermediate_size", "ffn_dim", "n_inner") or 4 * config.hidden_size
    if not experts_per_token:
        return int(dense * (_size(config, "num_experts_per_tok") or 1))
    block = next(block for block in reversed(blocks) if expert_modules(block))
    beside = (each for name, each in block.named_modules() if name.endswith(".down_proj"))  # Such as a shared expert.
    routed = experts_per_token * (_size(config, "moe_intermediate_size") or dense)
    return routed + sum(each.in_features for each in beside if isinstance(each, nn.Linear))


def _without_weights(config: Any, trust_remote_code: bool) -> Any:
    kinds: tuple[Any, ...] = (AutoModelForCausalLM, AutoModelForImageTextToText, AutoModel)
    if has_towers(config):
        kinds = kinds[1:]
    kind = next((each for each in kinds if type(config) in each._model_mapping), AutoModelForCausalLM)
    with torch.device("meta"):
        return kind.from_config(copy.deepcopy(config), dtype=torch.float32, trust_remote_code=trust_remote_code)


def _count(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())


def _size(config: Any, *names: str) -> int | None:
    """The first of these settings that the config has. One that differs by layer counts at its largest."""
    by_layer = config.per_layer_config if getattr(config, "is_heterogeneous", False) else [config]
    for name in names:
        if values := [value for layer in by_layer if (value := getattr(layer, name, None))]:
            return int(np.max(values))
    return None
