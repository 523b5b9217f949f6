"""Reads and changes nested configs by the dotted keys that users type, such as `optim.lr`."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each value of a nested config with its dotted key."""
    for name, value in config.items():
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def with_values(config: Mapping[str, Any], values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A copy of the config in which each of its dotted keys that `values` names has that value."""
    result = {}
    for name, value in config.items():
        if (key := f"{prefix}{name}") in values:
            result[name] = values[key]
        else:
            result[name] = with_values(value, values, f"{key}.") if isinstance(value, Mapping) else value
    return result


def laid_over(config: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """As `with_values`, but a key that the config lacks is added."""
    result, known = copy.deepcopy(with_values(config, values)), dict(flatten(config))
    for key in values.keys() - known.keys():
        *sections, name = key.split(".")
        node = result
        for section in sections:
            if not isinstance(node.get(section), dict):
                node[section] = {}
            node = node[section]
        node[name] = values[key]
    return result
