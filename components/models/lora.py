"""LoRA adapters, through PEFT. The base weights are only ever read."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import Linear, LoraLayer
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from components.errors import ConfigError, did_you_mean
from components.models.sharding import whole
from components.models.spec import TINY, TINY_VISION, ModelSpec
from components.models.vision.image_formats import image_format
from components.utils.seeds import derive_seed

_NAME = "default"
_WEIGHTS = "adapter_model.safetensors"


def add_adapter(model: Any, spec: ModelSpec, seed: int) -> LoraConfig:
    """Freeze the model, and add a float32 adapter that changes nothing yet."""
    lora = spec.lora
    images = image_format(model)
    frozen = images.tower if images and not spec.vision.train else ()
    is_one_name = isinstance(lora.targets, str) and lora.targets.isidentifier()  # PEFT would read it as a pattern.
    config = LoraConfig(
        task_type=None if images else "CAUSAL_LM",
        exclude_modules="|".join(rf"{re.escape(name)}\..*" for name in frozen) or None,
        r=lora.rank,
        lora_alpha=lora.alpha or 2 * lora.rank,  # type: ignore[arg-type]
        target_modules=[str(lora.targets)] if is_one_name else lora.targets,
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in model.modules()),
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, "lora"))
        try:
            inject_adapter_in_model(config, model, _NAME)
        except (ValueError, re.error) as error:
            raise ConfigError(f"model.lora.targets={lora.targets} does not fit this model: {error}") from None
    for target in lora.targets if isinstance(lora.targets, list) else ():
        if not any(f".{name}".endswith(f".{target}") for name in _layers(model)):
            layers = {
                name.rpartition(".")[2] for name, each in model.named_modules() if isinstance(each, nn.Linear | Linear)
            }
            raise ConfigError(f"model.lora.targets: this model has no {target}. {did_you_mean(target, layers)}")
    for name, layer in _layers(model).items():
        if not isinstance(layer, Linear) or layer is model.get_output_embeddings():
            raise ConfigError(f"model.lora.targets takes in {name}. Name only linear layers inside the blocks.")
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()
    config.base_model_name_or_path = f"{spec.path}:{seed}" if spec.path in (TINY, TINY_VISION) else spec.path
    config.revision = spec.revision
    return config


@contextmanager
def adapter_off(model: nn.Module) -> Iterator[None]:
    """Disable the adapter by scaling it to 0.

    PEFT's own switch also flips `requires_grad`, which FSDP reads only once.
    """
    layers = _layers(model).values()
    for layer in layers:
        layer.set_scale(_NAME, 0.0)
    try:
        yield
    finally:
        for layer in layers:
            layer.set_scale(_NAME, 1.0)


def merged_weights(model: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """The weights of the plain model that computes the same, one at a time."""
    layers = _layers(model)
    for name, weight in model.state_dict().items():
        if ".lora_" in name:
            continue
        owner, _, kind = name.partition(".base_layer.")
        merged = whole(weight)
        if kind == "weight":
            layer = layers[owner]
            delta = whole(layer.lora_B[_NAME].weight) @ whole(layer.lora_A[_NAME].weight) * layer.scaling[_NAME]
            merged = merged + (delta.T if layer.fan_in_fan_out else delta)
        yield name.replace(".base_layer.", "."), merged


def factors(model: nn.Module) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Each adapted layer's name, and the two matrices through which its input is added to its output."""
    for name, layer in _layers(model).items():
        yield name, whole(layer.lora_A[_NAME].weight), whole(layer.lora_B[_NAME].weight) * layer.scaling[_NAME]


def save_adapter(config: LoraConfig, weights: Mapping[str, Tensor], folder: Path) -> None:
    config.save_pretrained(str(folder))
    save_file({_stored_name(name): weight for name, weight in weights.items()}, folder / _WEIGHTS, {"format": "pt"})


def load_adapter(model: nn.Module, folder: Path) -> None:
    stored = load_file(folder / _WEIGHTS)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            parameter.data.copy_(stored[_stored_name(name)])


def _stored_name(name: str) -> str:
    return "base_model.model." + name.replace(f".{_NAME}.", ".")


def _layers(model: nn.Module) -> dict[str, Any]:
    return {name: module for name, module in model.named_modules() if isinstance(module, LoraLayer)}
