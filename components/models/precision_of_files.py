"""Rewriting a saved model in another precision, one file at a time."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig
from transformers.utils import CONFIG_NAME, SAFE_WEIGHTS_INDEX_NAME

from components.errors import ConfigError
from components.models.vision.towers import auto_class


def convert_files(folder: Path, precision: str, *, trust_remote_code: bool) -> None:
    """Weights that transformers always keeps in float32, such as a router's bias, stay so."""
    dtype, kept, size = getattr(torch, precision), _kept_in_float32(folder, trust_remote_code), 0
    for file in sorted(folder.glob("*.safetensors")):
        weights = load_file(file)
        for name, weight in weights.items():
            if weight.is_floating_point() and not any(part in name for part in kept):
                weights[name] = weight.to(dtype)
                if not weights[name].isfinite().equal(weight.isfinite()):
                    raise ConfigError(f"{name} has values that are too large for {precision}. Use --dtype bfloat16.")
        size += sum(weight.nbytes for weight in weights.values())
        save_file(weights, draft := file.with_suffix(".draft"), {"format": "pt"})
        draft.replace(file)
    if (file := folder / CONFIG_NAME).exists():
        file.write_text(json.dumps(_with_dtype(json.loads(file.read_bytes()), precision), indent=2) + "\n")
    if (file := folder / SAFE_WEIGHTS_INDEX_NAME).exists():
        file.write_text(json.dumps(json.loads(file.read_bytes()) | {"metadata": {"total_size": size}}, indent=2) + "\n")


def _kept_in_float32(folder: Path, trust_remote_code: bool) -> set[str]:
    if not (folder / CONFIG_NAME).exists():  # An adapter.
        return set()
    config = AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
    with torch.device("meta"):
        model = auto_class(config).from_config(config, trust_remote_code=trust_remote_code)
    return {name for module in model.modules() for name in getattr(module, "_keep_in_fp32_modules_strict", None) or ()}


def _with_dtype(config: dict[str, Any], precision: str) -> dict[str, Any]:
    """In the configs of its towers too."""
    inner = {
        key: _with_dtype(value, precision)
        for key, value in config.items()
        if key.endswith("_config") and isinstance(value, dict)
    }
    return config | inner | {key: precision for key in ("dtype", "torch_dtype") if config.get(key)}
