"""The files of a LoRA adapter, with the names and the layout in which PEFT stores its weights."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

NAME = "default"
"""PEFT's name for a model's only adapter."""
_CONFIG, _WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_PREFIX = "base_model.model."
_OF_EXPERTS = re.compile(r"(?P<owner>.*)\.lora_(?P<matrix>\w+)\.(?P<factor>down|up)")


def write(config: Any, weights: Mapping[str, Tensor], folder: Path) -> None:
    """Write PEFT's config, and the trained weights, which come under their names in the model."""
    stored = {}
    for name, weight in weights.items():
        if found := _OF_EXPERTS.fullmatch(name):
            # PEFT keeps (experts * rank, inputs) and (outputs, rank * experts).
            weight = weight.flatten(0, 1) if found["factor"] == "down" else weight.permute(1, 2, 0).flatten(1)
        stored[_stored_name(name, weights)] = weight.contiguous()
    if config.ensure_weight_tying:  # PEFT reads the shared weight under both names.
        embedding, head = (f"{_PREFIX}{name}.weight" for name in config.modules_to_save[:2])
        stored[head] = stored[embedding].clone()
    config.save_pretrained(str(folder))
    save_file(stored, folder / _WEIGHTS, {"format": "pt"})


def read(folder: Path, like: Mapping[str, Tensor]) -> Iterator[tuple[str, Tensor]]:
    """The stored value of each of the trained weights in `like`, whole and in that weight's shape."""
    with safe_open(folder / _WEIGHTS, "pt") as file:
        for name, own in like.items():
            weight = file.get_tensor(_stored_name(name, like))
            if found := _OF_EXPERTS.fullmatch(name):
                is_down = found["factor"] == "down"
                weight = weight.view(own.shape) if is_down else weight.unflatten(1, (-1, len(own))).permute(2, 0, 1)
            yield name, weight


def adapted_names(folder: Path, model: Any) -> list[str]:
    """The linear layers and the experts' matrices of `model` that the adapter in this folder adapts."""
    with safe_open(folder / _WEIGHTS, "pt") as file:
        stored = set(file.keys())
    experts = json.loads((folder / _CONFIG).read_bytes()).get("target_parameters") or []
    owners = {name.rpartition(".")[0] for name in experts}
    modules = (name for name, _ in model.named_modules() if name not in owners)
    return [name for name in modules if f"{_PREFIX}{name}.lora_A.weight" in stored] + experts


def _stored_name(name: str, names: Collection[str]) -> str:
    if found := _OF_EXPERTS.fullmatch(name):
        # PEFT wraps the experts once for each adapted matrix, and for the down projection last.
        is_inner = found["matrix"] != "down_proj" and f"{found['owner']}.lora_down_proj.down" in names
        factor = "lora_A" if found["factor"] == "down" else "lora_B"
        return f"{_PREFIX}{found['owner']}{'.base_layer' if is_inner else ''}.{factor}.weight"
    name = name.replace(f".lora_magnitude_vector.{NAME}.weight", ".lora_magnitude_vector")
    return _PREFIX + name.replace(f".modules_to_save.{NAME}.", ".").replace(f".{NAME}.", ".")
