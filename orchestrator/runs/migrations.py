"""Brings a config that an earlier Baton stored up to date, in memory: the file is left as it is.

A new key needs no migration if its default is the old behaviour. The default of a key of a section is its value in
`conf/config.yaml` or in the `_base.yaml` of `model` or `hardware`; that of an argument of a `_target_` is in the
target's signature. A preset's value is never used. Every other change is one line of `MIGRATIONS`.
"""

import copy
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from orchestrator.runs.shipped import shipped

Config = dict[str, Any]


@dataclass(frozen=True)
class MovedTarget:
    """A class, a function or a whole module has a new import path."""

    old: str
    new: str

    def apply(self, config: Config) -> None:
        for node in _nodes(config):
            target = node.get("_target_")
            if isinstance(target, str) and f"{target}.".startswith(f"{self.old}."):
                node["_target_"] = self.new + target.removeprefix(self.old)


@dataclass(frozen=True)
class MovedKey:
    """A key has a new name, or with `new=None` is gone. Keys are dotted, from the top or from each `target` node."""

    old: str
    new: str | None
    target: str | None = None

    def apply(self, config: Config) -> None:
        for node in _scopes(config, self.target):
            section, name = _place(node, self.old)
            if name in section:
                value = section.pop(name)
                if self.new:
                    section, name = _place(node, self.new, create=True)
                    section[name] = value


@dataclass(frozen=True)
class AddedKey:
    """A new key's default is not the old behaviour, which `old_value` gives."""

    key: str
    old_value: Any
    target: str | None = None

    def apply(self, config: Config) -> None:
        for node in _scopes(config, self.target):
            section, name = _place(node, self.key, create=True)
            section.setdefault(name, copy.deepcopy(self.old_value))


MIGRATIONS: list[MovedTarget | MovedKey | AddedKey] = [
    # Oldest first. Each must leave a config that is up to date as it is.
    AddedKey("lists", "literal", target="components.rewards.math.MathReward"),
    AddedKey("needs_box", False, target="components.shapers.laser.Laser"),
    AddedKey("needs_box", False, target="components.shapers.laser.LaserD"),
    MovedTarget("components.data.generated.pictures", "components.data.generated.images"),
    MovedTarget("components.engines.steering", "components.engines.decoders"),
    MovedTarget("components.losses.scorers", "components.losses.reward_models"),
    AddedKey("optimizer", {"_target_": "components.optimizers.spec.AdamW"}),
]

_SECTIONS = {"model", "data", "reward", "algo", "engine", "hardware", "batch", "optim", "checkpoint"}


def is_complete(config: Mapping[str, Any]) -> bool:
    """Whether this is the whole config of a run, and not a user's file that sets a few keys."""
    return config.keys() >= _SECTIONS


def upgraded(config: Mapping[str, Any]) -> Config:
    """A copy of a stored config with today's names, and with the default of each section's key that it lacks."""
    result = copy.deepcopy(dict(config))
    complete = is_complete(result)
    for migration in MIGRATIONS:
        if complete or not isinstance(migration, AddedKey):
            migration.apply(result)
    if complete:
        _fill(result, _section_defaults())
    return result


def lacking_added_keys(config: Config) -> list[tuple[Config, str]]:
    """Each node of a new config that leaves out an argument whose absence would be read as "stored long ago"."""
    added = [each for each in MIGRATIONS if isinstance(each, AddedKey) and each.target and "." not in each.key]
    return [(node, each.key) for each in added for node in _scopes(config, each.target) if each.key not in node]


@functools.cache
def _section_defaults() -> Config:
    def read(name: str) -> Config:
        text = (shipped("conf") / name).read_text(encoding="utf-8")
        return dict(yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))

    defaults = read("config.yaml") | read("model/_base.yaml") | {"hardware": read("hardware/_base.yaml")}
    del defaults["defaults"]
    return defaults


def _fill(node: Config, defaults: Mapping[str, Any]) -> None:
    for name, default in defaults.items():
        if name not in node:
            node[name] = copy.deepcopy(default)
        elif isinstance(default, dict) and isinstance(node[name], dict):
            _fill(node[name], default)


def _nodes(value: Any) -> Iterator[Config]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _nodes(item)


def _scopes(config: Config, target: str | None) -> list[Config]:
    return [node for node in _nodes(config) if node.get("_target_") == target] if target else [config]


def _place(node: Config, key: str, *, create: bool = False) -> tuple[Config, str]:
    """The section that holds a dotted key, and the key's last part. A section that is not there is empty."""
    *outer, name = key.split(".")
    for part in outer:
        inner = node.setdefault(part, {}) if create else node.get(part)
        node = inner if isinstance(inner, dict) else {}
    return node, name
