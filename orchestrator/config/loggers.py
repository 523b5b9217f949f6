"""Checks a config's Lightning loggers without making them, since making one may create files or reach a server.

Lightning is imported only if there is a logger, since that takes seconds.
"""

import functools
import importlib.util
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from components.errors import ConfigError
from orchestrator.config.build import build, construct
from orchestrator.config.targets import accepted_keys, locate

_PACKAGES = {"WandbLogger": "wandb", "TensorBoardLogger": "tensorboard"}
"""By the name of a class in `lightning.pytorch.loggers`, the package that it needs. Each is also an extra of ours."""


@dataclass(frozen=True)
class LoggerSpec:
    """A logger's class with its checked arguments, or with the object that the user has made."""

    kind: type
    arguments: Mapping[str, Any] = field(default_factory=dict)
    live: Any = None


def logger_specs(section: Any) -> dict[str, LoggerSpec]:
    """An entry is a `_target_` with its arguments, a live object, or null for none."""
    if not isinstance(section, Mapping):
        raise ConfigError("logger holds loggers by name: logger=[NAME], or logger.NAME._target_=mine.Class.")
    return {name: _spec(node, f"logger.{name}") for name, node in section.items() if node is not None}


def check_installed(specs: Mapping[str, LoggerSpec]) -> None:
    for name, spec in specs.items():
        for base in spec.kind.__mro__:
            package = _PACKAGES.get(base.__name__) if base.__module__.startswith("lightning.") else None
            if package and not importlib.util.find_spec(package):
                raise ConfigError(f"logger.{name} needs the package {package}: pip install 'rlbaton[{package}]'")


def _spec(node: Any, key: str) -> LoggerSpec:
    from lightning.pytorch.loggers import Logger

    if isinstance(node, Mapping):
        if "_target_" not in node:
            raise ConfigError(f"{key} has no _target_. Name a class there, or choose a preset with logger=[NAME].")
        target = locate(node["_target_"], f"{key}._target_")
        if inspect.isclass(target) and issubclass(target, Logger):
            return LoggerSpec(target, _checked_arguments(target, node, key))
    if isinstance(logger := build(node, key), Logger):
        return LoggerSpec(type(logger), live=logger)
    given = node["_target_"] if isinstance(node, Mapping) else repr(node)
    raise ConfigError(f"{key} has to be a lightning.pytorch.loggers.Logger, and {given} is not.")


def _checked_arguments(kind: type, node: Mapping[str, Any], key: str) -> dict[str, Any]:
    """`save_dir` may be left out or null, which stands for a folder in the run folder."""
    if inspect.isabstract(kind):
        missing = ", ".join(sorted(kind.__abstractmethods__))  # type: ignore[attr-defined]
        raise ConfigError(f"{key}: {kind.__name__} has to define {missing}.")
    given = {name: value for name, value in node.items() if name != "_target_" and (name, value) != ("save_dir", None)}
    for name, parameter in accepted_keys(kind).items():
        if parameter.default is parameter.empty and name not in (*given, "save_dir"):
            raise ConfigError(f"{key}.{name} is not set.")
    # Of a function with the class's signature, `construct` checks the arguments and calls nothing.
    stand_in = functools.wraps(kind, updated=())(lambda **arguments: None)
    partial: Any = construct(stand_in, given, key)
    return dict(partial.keywords)
