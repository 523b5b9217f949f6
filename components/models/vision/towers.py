"""The parts of a model that reads more than text: its text tower, and the vision and audio towers in front of it."""

from collections.abc import Iterator
from typing import Any

from torch import nn
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

_TOWER_CONFIGS = ("vision_config", "audio_config")


def has_towers(config: Any) -> bool:
    """Whether the config is that of a causal language model with a vision or an audio tower."""
    is_known = config.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES and not config.is_encoder_decoder
    return is_known and any(getattr(config, name, None) is not None for name in _TOWER_CONFIGS)


def auto_class(config: Any, *, text_only: bool = False) -> Any:
    """Return the class that loads a model as it was published.

    With `text_only`, the towers are left out where transformers has a class for the text model alone.
    """
    if not has_towers(config) or (text_only and type(config) in AutoModelForCausalLM._model_mapping):
        return AutoModelForCausalLM
    return AutoModelForImageTextToText


def text_tower(model: Any) -> Any:
    """Return the module that maps token embeddings to the last hidden state."""
    return model.get_decoder().base_model if has_towers(model.config) else model.base_model


def tower_names(model: Any) -> tuple[str, ...]:
    """Return the names of all that lies outside the text tower and the head: the towers and their connectors."""
    if not has_towers(model.config):
        return ()
    return tuple(_outside(model, {text_tower(model), model.get_output_embeddings()}, prefix=""))


def frozen_names(model: Any, *, trains_vision: bool) -> tuple[str, ...]:
    """Return those of `tower_names` that are not trained. No run has audio, so an audio tower never is."""
    return tuple(name for name in tower_names(model) if "audio" in name or not trains_vision)


def weights_under(model: Any, names: tuple[str, ...]) -> list[nn.Parameter]:
    """Return the weights that have one of these names, or belong to a module that has."""
    prefixes = tuple(f"{name}." for name in names)
    return [weight for name, weight in model.named_parameters() if f"{name}.".startswith(prefixes)]


def tower_weights(model: Any) -> list[nn.Parameter]:
    names = tower_names(model)
    return weights_under(model, names) if names else []


def _outside(module: nn.Module, text_parts: set[nn.Module], prefix: str) -> Iterator[str]:
    yield from (prefix + name for name, _ in module.named_parameters(recurse=False))
    for name, child in module.named_children():
        if text_parts.isdisjoint(child.modules()):
            yield prefix + name
        elif child not in text_parts:
            yield from _outside(child, text_parts, f"{prefix}{name}.")
