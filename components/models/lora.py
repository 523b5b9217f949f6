"""LoRA adapters, in PEFT's format. The base weights are only ever read.

Linear layers and modules to save are PEFT's. The adapters of experts are `ExpertAdapter`s.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from peft.utils import ModulesToSaveWrapper
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from components.models import adapter_files, deferred
from components.models.adapter_files import NAME
from components.models.hidden_matrices import expert_matrices
from components.models.loading import model_source
from components.models.lora_targets import adapted_names, saved_module_names, tied_modules
from components.models.moe.experts import ExpertAdapter, expert_modules, set_adapter
from components.models.quantization import nf4, packed
from components.models.sharding import whole
from components.models.spec import TINY, TINY_VISION, ModelSpec
from components.models.vision.towers import frozen_names, has_towers
from components.utils.bitsandbytes_import import import_bitsandbytes
from components.utils.notices import notice
from components.utils.seeds import derive_seed

import_bitsandbytes()

_ORIGINAL, _TRAINED = ".original_module.", f".modules_to_save.{NAME}."


@dataclass(frozen=True)
class Factors:
    """One adapter, whole: the matrix `W` that it adapts acts as `gain * (W + up @ down)`."""

    name: str
    """Of a linear layer, or of the matrices of a layer's experts. Then `down` and `up` have the experts first."""
    down: Tensor
    """(rank, inputs)"""
    up: Tensor
    """(outputs, rank), with LoRA's scale."""
    gain: Tensor | None = None
    """(outputs,), under DoRA."""


def add_adapter(model: Any, spec: ModelSpec, seed: int, saved: Path | None = None) -> LoraConfig:
    """Freeze the model, and add a float32 adapter that changes nothing yet.

    It gets the layers of the adapter in `saved`, if that is given: `all-linear` chose others in 0.1.0.
    """
    lora, experts = spec.lora, set(expert_matrices(model))
    names = adapter_files.adapted_names(saved, model) if saved else adapted_names(model, spec)
    frozen = tuple(f"{name}." for name in frozen_names(model, trains_vision=spec.vision.train))
    linear = [name for name in names if name not in experts and not name.startswith(frozen)]
    config = LoraConfig(
        task_type=None if has_towers(model.config) else "CAUSAL_LM",
        r=lora.rank,
        lora_alpha=lora.alpha or 2 * lora.rank,  # type: ignore[arg-type]
        target_modules=linear,
        use_rslora=lora.rslora,
        use_dora=lora.dora,
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in model.modules()),
    )
    trained_whole = saved_module_names(model, spec)
    model.requires_grad_(False)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, "lora"))
        if linear:
            inject_adapter_in_model(config, model, NAME)
        _adapt_experts(model, [name for name in names if name in experts], config)
    if experts:
        # PEFT shortens the names, and on loading would take a short one such as up_proj to include the experts.
        config.target_modules = set(linear)  # type: ignore[assignment]
    _train_whole(model, trained_whole, config)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()
    if lora.dora:
        reset_magnitudes(model)
    config.base_model_name_or_path = f"{spec.path}:{seed}" if spec.path in (TINY, TINY_VISION) else spec.path
    config.revision = spec.revision
    return config


def quantize_base(model: nn.Module, spec: ModelSpec, *, is_new: bool) -> None:
    """Pack the weights under an adapter into 4 bits. One that `is_new` still changes nothing afterwards."""
    if not spec.path.startswith(TINY) and nf4.has_note(model_source(spec.path), spec.revision):
        notice(
            f"{spec.path} was trained on 4-bit weights, and rounding it again undoes much of that training. "
            "Set model.quantize=null, or resume its run with more steps."
        )
    nf4.pack(model)
    if is_new:
        reset_magnitudes(model)


@torch.no_grad()
def reset_magnitudes(model: nn.Module) -> None:
    """Start DoRA at the norms of the base weights. PEFT rounds them as it does those, which would change the model."""
    for layer in _modules(model, LoraLayer).values():
        if layer.use_dora[NAME] and deferred.is_deferred(layer.base_layer):
            deferred.defer(layer.lora_magnitude_vector[NAME], "weight", _norms_when_read(layer))
        elif layer.use_dora[NAME]:
            layer.lora_magnitude_vector[NAME].weight.copy_(_base_matrix(layer).norm(dim=1))


def _norms_when_read(layer: Any) -> deferred.Reader:
    read = deferred.reader_of(layer.base_layer, "weight")
    if layer.fan_in_fan_out:
        return lambda rows: read(deferred.ALL_ROWS).float().T[rows].norm(dim=1)
    return lambda rows: read(rows).float().norm(dim=1)


@contextmanager
def adapter_off(model: nn.Module) -> Iterator[None]:
    """Compute with the base weights alone. PEFT's own switch also flips `requires_grad`, which FSDP reads only once."""
    _switch(model, enabled=False)
    try:
        yield
    finally:
        _switch(model, enabled=True)


def why_not_plain_lora(model: nn.Module) -> str | None:
    """Say what the adapter has beyond low-rank products beside linear layers, or None. rsLoRA is only another scale."""
    if any(layer.use_dora[NAME] for layer in _modules(model, LoraLayer).values()):
        return "DoRA"
    if _modules(model, ModulesToSaveWrapper):
        return "modules to save"
    return "adapters on experts" if _modules(model, ExpertAdapter) else None


def plain_name(name: str, *, trained: bool = False) -> str | None:
    """What a weight is called in the model without an adapter, or None if that has no such weight.

    A module to save has two sets of weights: the `trained` ones, and those that it started from.
    """
    kept, other = (_TRAINED, _ORIGINAL) if trained else (_ORIGINAL, _TRAINED)
    if ".lora_" in name or other in name:
        return None
    return name.replace(".base_layer.", ".").replace(kept, ".")


def plain_weights(model: nn.Module, *, trained: bool = False) -> Iterator[tuple[str, Tensor]]:
    """Every weight that has a `plain_name`, whole and one at a time. A packed one comes as its two parts."""
    for name, weight in model.state_dict().items():
        if plain := plain_name(name, trained=trained):
            yield plain, whole(weight)


def merged_weights(model: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """The weights of the plain model that computes the same, one at a time."""
    adapters = _adapters(model)
    for name, weight in packed.dequantized(model, plain_weights(model, trained=True)):
        owner = name.removesuffix(".weight")
        if (adapter := adapters.get(owner)) is None:
            yield name, weight
            continue
        is_experts = isinstance(adapter, ExpertAdapter)
        transposed = (
            model.get_submodule(name.rpartition(".")[0]).is_transposed if is_experts else adapter.fan_in_fan_out
        )
        each = _factors(owner, adapter)
        merged = (each.up @ each.down).add_(weight.mT if transposed else weight)
        if each.gain is not None:
            merged *= each.gain[:, None]
        yield name, merged.mT.contiguous() if transposed else merged


def factors(model: nn.Module) -> Iterator[Factors]:
    for name, adapter in _adapters(model).items():
        yield _factors(name, adapter)


def load_adapter(model: nn.Module, folder: Path) -> None:
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    for name, weight in adapter_files.read(folder, trained):
        trained[name].data.copy_(weight)


def _adapt_experts(model: Any, names: list[str], config: LoraConfig) -> None:
    modules = expert_modules(model)
    scale = config.lora_alpha / (math.sqrt(config.r) if config.use_rslora else config.r)
    for name in names:
        owner, _, matrix = name.rpartition(".")
        count, *widths = getattr(modules[owner], matrix).shape
        outputs, inputs = reversed(widths) if modules[owner].is_transposed else widths
        set_adapter(modules[owner], matrix, ExpertAdapter(count, outputs, inputs, config.r, scale))
    config.target_parameters = names or None


def _train_whole(model: Any, names: list[str], config: LoraConfig) -> None:
    """Put a trained copy beside each of these modules. The copies of a tied head and embedding are tied too."""
    tied = [name for name in tied_modules(model) if name in names]
    for name in names:
        module = model.get_submodule(name)
        for parameter in module.parameters():  # As the copy will be, so that both give the same result at the start.
            parameter.data = parameter.data.float()
        wrapper = ModulesToSaveWrapper(module, NAME)
        wrapper.modules_to_save.requires_grad_(True)
        model.set_submodule(name, wrapper)
    if tied:
        embedding, head = (model.get_submodule(name).modules_to_save[NAME] for name in tied)
        head.weight = embedding.weight
    config.modules_to_save = [*tied, *(name for name in names if name not in tied)] or None
    config.ensure_weight_tying = bool(tied)


def _switch(model: nn.Module, *, enabled: bool) -> None:
    for module in model.modules():
        if isinstance(module, LoraLayer | ModulesToSaveWrapper):
            module._disable_adapters = not enabled
        elif isinstance(module, ExpertAdapter):
            module.enabled = enabled


def _factors(name: str, adapter: Any) -> Factors:
    if isinstance(adapter, ExpertAdapter):
        return Factors(name, whole(adapter.down), whole(adapter.up) * adapter.scale)
    down, up = whole(adapter.lora_A[NAME].weight), whole(adapter.lora_B[NAME].weight) * adapter.scaling[NAME]
    if not adapter.use_dora[NAME]:
        return Factors(name, down, up)
    norms = (_base_matrix(adapter) + up @ down).norm(dim=1)
    return Factors(name, down, up, whole(adapter.lora_magnitude_vector[NAME].weight) / norms)


def _base_matrix(layer: Any) -> Tensor:
    """(outputs, inputs), in float32."""
    weight = whole(layer.base_layer.weight).float()
    return weight.T if layer.fan_in_fan_out else weight


def _adapters(model: nn.Module) -> dict[str, Any]:
    """Each adapter, by the name of the linear layer or of the experts' matrices that it adapts."""
    adapters = _modules(model, LoraLayer | ExpertAdapter)
    return {name.replace(".lora_", "."): adapter for name, adapter in adapters.items()}


def _modules(model: nn.Module, kind: Any) -> dict[str, Any]:
    return {name: module for name, module in model.named_modules() if isinstance(module, kind)}
