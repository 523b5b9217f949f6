"""Nested configs by the dotted keys that users type."""

from collections.abc import Iterator, Mapping
from typing import Any


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value with its dotted key."""
    for name, value in config.items():
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def with_values(config: Mapping[str, Any], values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A copy of the config in which each of its dotted keys that `values` names has that value."""
    copy = {}
    for name, value in config.items():
        if (key := f"{prefix}{name}") in values:
            copy[name] = values[key]
        else:
            copy[name] = with_values(value, values, f"{key}.") if isinstance(value, Mapping) else value
    return copy
