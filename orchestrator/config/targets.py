"""Finds the class or function that a `_target_` names."""

import inspect
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from components.errors import ConfigError, did_you_mean
from components.utils.processes import CODE_ROOT

_OUR_PACKAGES = ("baton", "components", "orchestrator")


def allow_imports_from(folder: Path) -> None:
    """Appends the folder to `sys.path`, so that the user's modules are found but shadow no installed package."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def locate(name: object, key: str) -> Callable[..., Any]:
    if name == "???":
        raise ConfigError(f"{key} is not set. Name your function or class, as in {key}=my_file.my_function.")
    if not isinstance(name, str) or "/" in name or ".py:" in name or not ("." in name or ":" in name):
        raise ConfigError(f"{key}={name} should be an import path, such as my_file.my_function for my_file.py.")
    allow_imports_from(Path.cwd())
    try:
        target = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"{key}={name} cannot be imported. {_why_not(name, error)}") from None
    except SyntaxError as error:
        raise ConfigError(f"{key}={name}: {error.filename}, line {error.lineno}: {error.msg}.") from None
    if not callable(target):
        raise ConfigError(f"{key}={name} is not a class or a function. Add its name: {name}.NAME.")
    located: Callable[..., Any] = target
    return located


def accepted_keys(target: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The arguments that can be given by name."""
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return {name: item for name, item in inspect.signature(target).parameters.items() if item.kind in named}


def _why_not(name: str, error: Exception) -> str:
    package = name.replace(":", ".").partition(".")[0]
    theirs = Path.cwd() / package
    hidden = theirs.is_dir() or theirs.with_suffix(".py").is_file()
    if package in _OUR_PACKAGES and hidden and Path.cwd().resolve() != CODE_ROOT:
        return (
            f"Your own {package} is hidden by Baton's package of the same name. "
            f"Rename it, say to my_{package}, and use that name in _target_."
        )
    if isinstance(error, AttributeError) and inspect.ismodule(error.obj) and error.name:
        # resolve_name reports a submodule that failed to import as a missing attribute.
        if hasattr(error.obj, "__path__"):
            try:
                __import__(f"{error.obj.__name__}.{error.name}")
            except ImportError as cause:
                return f"{cause}."
        public = [item for item, value in vars(error.obj).items() if callable(value) and not item.startswith("_")]
        return f"{error.obj.__name__} has no {error.name}. {did_you_mean(error.name, public)}"
    return f"{error}. Modules are looked for among the installed packages and in {Path.cwd()}."
