"""Finds out whether the user's code can reach other processes, which can only import it by name."""

import functools
import inspect
import json
import pkgutil
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from components.errors import ConfigError
from components.utils.processes import child_environment
from orchestrator.runs.own_code import targets

_FIND_MODULE = (
    "import importlib.util, os, sys; sys.path.append(os.getcwd()); sys.exit(not importlib.util.find_spec(sys.argv[1]))"
)


def as_config(value: object) -> dict[str, Any] | None:
    """The `_target_` and arguments of a function that another process can import, and None for anything else."""
    arguments: dict[str, Any] = {}
    if isinstance(value, functools.partial) and not value.args and _is_plain(value.keywords):
        arguments = value.keywords
        value = value.func
    if not inspect.isfunction(value):
        return None
    name = f"{value.__module__}.{value.__qualname__}"
    try:
        is_same = pkgutil.resolve_name(name) is value
    except (ImportError, AttributeError, ValueError):  # A lambda, or a function inside another.
        return None
    return {"_target_": name, **arguments} if is_same and _can_be_imported(name) else None


def refuse_unimportable(config: Mapping[str, Any], who: str) -> None:
    """Refuses a `_target_` that only this process can import. `who` names the other processes."""
    for name in dict.fromkeys(targets(config)):
        if not _can_be_imported(name):
            raise ConfigError(
                f"{who} cannot import {name}, which only this process has. Move it to a .py file in the working folder "
                f"or on PYTHONPATH, and name it there, as in _target_=my_file.{name.rpartition('.')[2]}."
            )


def _can_be_imported(name: str) -> bool:
    """Asks a new interpreter, since this one may have a longer `sys.path`, or modules that have no file."""
    package = name.partition(".")[0]
    if package == "__main__":
        return False
    command = [sys.executable, "-P", "-c", _FIND_MODULE, package]
    return subprocess.run(command, env=child_environment(), capture_output=True, check=False).returncode == 0


def _is_plain(arguments: dict[str, Any]) -> bool:
    """Whether a config can hold these values exactly as they are."""
    try:
        text = json.dumps(arguments, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return json.loads(text) == arguments and "${" not in text
