"""Adds to a saved model the keys that transformers 4 reads. Without them it takes its defaults, and says nothing."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

Config = dict[str, Any]
_OLDER_WITH_LAYER_TYPES = ("gemma3", "olmo3")
"""The models with rotary settings for each type of layer that transformers 4 has. Old keys would break newer ones."""


def add_older_keys(folder: Path) -> None:
    """Rewrite the folder's `config.json` and `tokenizer_config.json` so that transformers 4 and 5 read them alike."""
    _rewrite(folder / "config.json", _with_older_model_keys)
    _rewrite(folder / "tokenizer_config.json", _with_older_tokenizer_keys)


def _with_older_model_keys(config: Config) -> Config:
    inner = {
        name: _with_older_model_keys(value)
        for name, value in config.items()
        if name.endswith("_config") and isinstance(value, dict)
    }
    older = {"torch_dtype": config["dtype"]} if config.get("dtype") else {}
    if "num_local_experts" in config and config.get("model_type", "").startswith("qwen"):
        older["num_experts"] = config["num_local_experts"]
    return config | inner | older | _older_rope_keys(config)


def _older_rope_keys(config: Config) -> Config:
    rope = config.get("rope_parameters") or {}
    older: Config = {}
    if "full_attention" in rope:  # One set for each type of layer, of which the old keys describe the global one.
        if not config.get("model_type", "").startswith(_OLDER_WITH_LAYER_TYPES):
            return {}
        if config.get("model_type", "").startswith("gemma3") and rope.get("sliding_attention"):
            older["rope_local_base_freq"] = rope["sliding_attention"]["rope_theta"]
        rope = rope["full_attention"] or {}
    if "rope_theta" not in rope:
        return {}
    is_neox = config.get("model_type", "").startswith("gpt_neox")
    older["rotary_emb_base" if is_neox else "rope_theta"] = rope["rope_theta"]
    if "partial_rotary_factor" in rope:
        older["rotary_pct" if is_neox else "partial_rotary_factor"] = rope["partial_rotary_factor"]
    scaling = {name: value for name, value in rope.items() if name not in ("rope_theta", "partial_rotary_factor")}
    if config.get("model_type") == "phi3" and scaling.get("rope_type") == "longrope":  # It allows exactly these.
        scaling = {"type": "longrope", "short_factor": rope["short_factor"], "long_factor": rope["long_factor"]}
    return older | ({"rope_scaling": scaling} if scaling != {"rope_type": "default"} else {})


def _with_older_tokenizer_keys(config: Config) -> Config:
    """transformers 4 fails on the new name of the generic class, and on a list under `extra_special_tokens`."""
    config = dict(config)
    if config.get("tokenizer_class") == "TokenizersBackend":
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    return config


def _rewrite(file: Path, change: Callable[[Config], Config]) -> None:
    if file.is_file():
        changed = change(json.loads(file.read_bytes()))
        file.write_text(json.dumps(changed, indent=2, ensure_ascii=False, sort_keys=True) + "\n", encoding="utf-8")
