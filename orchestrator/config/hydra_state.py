"""Keeps composing apart from the global state of Hydra and OmegaConf, which the calling program may be using."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from hydra import version
from omegaconf import DictConfig, OmegaConf
from omegaconf.basecontainer import BaseContainer

_LOCK = threading.RLock()


@contextmanager
def own_hydra_state() -> Iterator[None]:
    """Hydra 1.3's rules and Baton's resolvers hold inside the block, and the caller's are restored after it.

    Baton never initialises Hydra, so these two are all the global state that it reads.
    """
    with _LOCK:
        base = version.VersionBase.instance()
        callers_base, callers_resolvers = base.version_base, dict(BaseContainer._resolvers)
        try:
            version.setbase("1.3")
            register_resolvers()
            yield
        finally:
            base.version_base = callers_base
            BaseContainer._resolvers.update(callers_resolvers)
            for name in BaseContainer._resolvers.keys() - callers_resolvers.keys():
                OmegaConf.clear_resolver(name)


def register_resolvers() -> None:
    """`${if:…}` is Baton's. The others are those that every Hydra application has."""
    now = datetime.now()
    resolvers: dict[str, Any] = {"if": _if, "now": lambda pattern: now.strftime(pattern)}
    resolvers |= {"hydra": _hydra, "python_version": _python_version}
    for name, resolver in resolvers.items():
        OmegaConf.register_new_resolver(name, resolver, replace=True)


def _if(condition: Any, then: Any, otherwise: Any) -> Any:
    """`${if:CONDITION,A,B}` is A, unless the condition is false, 0 or null."""
    return then if condition else otherwise


def _hydra(key: str, *, _root_: DictConfig) -> Any:
    if (value := OmegaConf.select(_root_, f"hydra.{key}")) is not None:
        return value
    if key == "runtime.output_dir":
        raise ValueError("${hydra:runtime.output_dir} is known only for a single run whose run_dir is set.")
    raise ValueError(f"Baton has no ${{hydra:{key}}}. docs/configuration.md lists those that it has.")


def _python_version(level: str = "minor") -> str:
    return ".".join(map(str, sys.version_info[: ("major", "minor", "micro").index(level) + 1]))
