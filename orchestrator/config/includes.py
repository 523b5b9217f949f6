"""Choices inside other choices: `watch=math`, `reward.base=exact`, `data.sources.sums=arithmetic`.

A node with `_from_: GROUP/NAME` stands for that file's content, with the node's other keys laid over it.
"""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from components.errors import ConfigError, did_you_mean
from orchestrator.config import catalogue

FROM = "_from_"
_HOLDERS = {"parts": "reward", "domains": "reward", "constraints": "reward", "sources": "data"}


def group_at(key: str) -> str | None:
    """The group whose choices may stand at this key."""
    *outer, last = key.split(".")
    if key == "watch" or (outer and last in ("reward", "verifier")):
        return "reward"
    if outer and last == "base":
        return "rollout" if outer[0] == "rollout" else "reward"
    return _HOLDERS.get(outer[-1]) if outer else None


def as_includes(overrides: Sequence[str], groups: Mapping[str, Collection[str]]) -> list[str]:
    """The overrides, with each such choice spelled out and ahead of the keys that are set on it."""
    first, rest = [], []
    for override in overrides:
        key, _, name = override.lstrip("+").partition("=")
        if (group := group_at(key)) and name.isidentifier() and name != "null":
            if name not in groups[group]:
                raise ConfigError(f"There is no {key}={name}. {did_you_mean(name, groups[group])}")
            first.append([f"{key}=null", f"{key}.{FROM}={group}/{name}"])
        else:
            rest.append(override)
    return [word for words in sorted(first, key=lambda words: words[0].count(".")) for word in words] + rest


def expanded(node: Any, config_dirs: Sequence[Path]) -> Any:
    if not isinstance(node, dict):
        return node
    own = {key: value for key, value in node.items() if key != FROM}
    merged = _laid_over(_read(node[FROM], config_dirs), own) if FROM in node else own
    return {key: expanded(value, config_dirs) for key, value in merged.items()}


def _read(choice: str, config_dirs: Sequence[Path]) -> dict[str, Any]:
    roots = (catalogue.presets(config_dirs), *config_dirs, catalogue.shipped("conf"))
    files = [root / f"{choice}.yaml" for root in roots]
    if not (file := next((file for file in files if file.is_file()), None)):
        raise ConfigError(f"{FROM}: {choice} names no file. Write GROUP/NAME, as in reward/math.")
    text = file.read_text(encoding="utf-8")
    content = yaml.safe_load(text)
    return dict(content[choice.partition("/")[0]] if "@package _global_" in text else content)


def _laid_over(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)) or FROM in over:
        return over
    return base | {key: _laid_over(base.get(key), value) for key, value in over.items()}
