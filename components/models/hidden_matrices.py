"""A model's hidden matrices: those of its linear layers and experts, without the routers and the head.

They are what LoRA adapts by default, what `model.quantize` rounds, and what Muon and 8-bit AdamW update.
"""

from typing import Any

from torch import nn
from transformers.pytorch_utils import Conv1D

from components.models.moe.experts import ExpertAdapter, expert_modules, matrix_names
from components.models.routers import router_modules
from components.models.vision.towers import frozen_names


def is_linear(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear | Conv1D)


def expert_matrices(model: nn.Module) -> list[str]:
    """The names of the weights that hold one matrix for each expert."""
    return [f"{name}.{matrix}" for name, each in expert_modules(model).items() for matrix in matrix_names(each)]


def hidden_matrices(model: Any, *, vision: bool = False) -> list[str]:
    """The names of the linear layers, and then those of the experts' matrices.

    Of a model with several towers, only the language model counts, and with `vision` the vision tower too.
    """
    left_out = set(model.get_output_embeddings().modules()) | router_modules(model)
    linear = [name for name, each in model.named_modules() if is_linear(each) and each not in left_out]
    return in_trained_towers(model, linear + expert_matrices(model), vision=vision)


def hidden_weights(model: Any) -> set[str]:
    """The names of the parameters that are hidden matrices, or the factors of their adapters."""
    names = {f"{name}{ending}" for name in hidden_matrices(model, vision=True) for ending in ("", ".weight")}
    adapters = [name for name, module in model.named_modules() if isinstance(module, ExpertAdapter)]
    names |= {f"{name}.{factor}" for name in adapters for factor in ("down", "up")}
    return names & dict(model.named_parameters()).keys()


def in_trained_towers(model: Any, names: list[str], *, vision: bool) -> list[str]:
    """Leave out the names in towers for sound, and without `vision` in those for images."""
    frozen = tuple(f"{name}." for name in frozen_names(model, trains_vision=vision))
    return [name for name in names if not f"{name}.".startswith(frozen)]
