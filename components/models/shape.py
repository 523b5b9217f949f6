"""The sizes of a model that decide how much memory it needs, found from its config with no weight loaded."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.pytorch_utils import Conv1D

from components.models import sharding
from components.models.capabilities import Capabilities, capabilities
from components.models.hidden_matrices import expert_matrices
from components.models.quantization.checkpoints import stored_settings
from components.models.spec import Lora
from components.models.vision.towers import has_towers, tower_names, tower_weights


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
    linear_layers: tuple[tuple[str, int, int], ...]
    """The name, input width and output width of each linear layer in the blocks."""
    layers: int
    width: int
    mlp_width: int
    """The MLP's hidden width for one token. With experts, it is the sum over those that the token is routed to."""
    query_width: int
    kv_width: int
    """The number of key heads times their width."""
    heads: int
    kv_heads: int
    kv_layers: int
    """The layers that have a KV cache, which recurrent ones do not."""
    has_query_norm: bool
    vocabulary: int
    context: int | None
    capabilities: Capabilities
    """Which savings hold for it."""
    expert_matrices: tuple[tuple[str, tuple[int, ...]], ...] = ()
    """The name and the shape of each weight that holds one matrix for each expert."""
    module_weights: tuple[tuple[tuple[str, ...], int], ...] = ()
    """For each weight, the names of the modules that share it, and its number of values."""
    comes_in_4_bits: bool = False
    """Whether it is a 4-bit checkpoint of bitsandbytes."""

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
        expert_width = _size(text, "moe_intermediate_size") or _size(text, "intermediate_size", "ffn_dim", "n_inner")
        return cls(
            weights=_count(model),
            block_weights=max(map(_count, blocks), default=0),
            outer_weights=_count(model) - _count(nn.ModuleList(blocks)),
            tower_weights=sum(weight.numel() for weight in tower_weights(model)),
            largest_weight=max(weight.numel() for weight in model.parameters()),
            linear_layers=tuple(
                (names[layer], *(layer.weight.shape if isinstance(layer, Conv1D) else layer.weight.shape[::-1]))
                for block in blocks
                for layer in block.modules()
                if isinstance(layer, nn.Linear | Conv1D)
            ),
            layers=layers,
            width=width,
            mlp_width=(expert_width or 4 * width) * (_size(text, "num_experts_per_tok", "top_k_experts") or 1),
            query_width=heads * head_width,
            kv_width=kv_heads * head_width,
            heads=heads,
            kv_heads=kv_heads,
            kv_layers=sum(not re.search("linear|mamba|conv", kind) for kind in kinds),
            has_query_norm=any(name.endswith(".q_norm") for name in names.values()),
            vocabulary=text.vocab_size,
            context=_size(text, "max_position_embeddings"),
            capabilities=capabilities(type(model), config),
            expert_matrices=tuple((name, tuple(model.get_parameter(name).shape)) for name in expert_matrices(model)),
            module_weights=_module_weights(model),
            comes_in_4_bits=bool(stored_settings(config).get("load_in_4bit")),
        )

    def adapted_layers(self, lora: Lora) -> list[tuple[int, int]]:
        """The inputs and outputs of each layer that gets an adapter."""
        return [(inputs, outputs) for name, inputs, outputs in self.linear_layers if _is_target(name, lora)]

    def adapted_experts(self, lora: Lora) -> list[tuple[int, ...]]:
        """The shapes of the experts' matrices that get an adapter. `up_proj` also names the fused `gate_up_proj`."""
        return [
            sizes
            for name, sizes in self.expert_matrices
            if not lora.dora and (_is_target(name, lora) or _is_target(name.replace("gate_up_", "up_"), lora))
        ]


def _is_target(name: str, lora: Lora) -> bool:
    if lora.targets == "all-linear":
        return True
    if isinstance(lora.targets, str) and not lora.targets.isidentifier():
        try:
            return bool(re.fullmatch(lora.targets, name))
        except re.error:  # Loading the adapter says what is wrong with it.
            return False
    targets = [lora.targets] if isinstance(lora.targets, str) else lora.targets
    return f".{name}".endswith(tuple(f".{target}" for target in targets))


def _module_weights(model: nn.Module) -> tuple[tuple[tuple[str, ...], int], ...]:
    owners: dict[nn.Parameter, list[str]] = {}
    for name, weight in model.named_parameters(remove_duplicate=False):
        owners.setdefault(weight, []).append(name.rpartition(".")[0])
    return tuple((tuple(names), weight.numel()) for weight, names in owners.items())


def _without_weights(config: Any, trust_remote_code: bool) -> Any:
    kinds: tuple[Any, ...] = (AutoModelForCausalLM, AutoModelForImageTextToText, AutoModel)
    if has_towers(config):
        kinds = kinds[1:]
    kind = next((each for each in kinds if type(config) in each._model_mapping), AutoModelForCausalLM)
    with torch.device("meta"):
        return kind.from_config(config, trust_remote_code=trust_remote_code)


def _count(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())


def _size(config: Any, *names: str) -> int | None:
    """The first of these settings that the config has. One that differs by layer counts at its largest."""
    by_layer = config.per_layer_config if getattr(config, "is_heterogeneous", False) else [config]
    for name in names:
        if values := [value for layer in by_layer if (value := getattr(layer, name, None))]:
            return int(np.max(values))
    return None
