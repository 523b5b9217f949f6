"""Finds the settings that differ between two configs. An argument that a config leaves out has its target's default."""

import dataclasses
import inspect
import pkgutil
import typing
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatch
from typing import Any

from orchestrator.config.build import annotation_of
from orchestrator.config.targets import accepted_keys
from orchestrator.keys import flatten
from orchestrator.runs.secrets import holds_secret

UNSET: Any = inspect.Parameter.empty


def matches(key: str, patterns: Collection[str]) -> bool:
    return any(fnmatch(key, pattern) for pattern in patterns)


def differences(
    before: Mapping[str, Any], after: Mapping[str, Any], free: Collection[str] = ()
) -> dict[str, tuple[Any, Any]]:
    """Both values of each dotted key that differs and matches none of the patterns in `free`."""
    old, new = dict(flatten(before)), dict(flatten(after))
    found = {}
    for key in old | new:
        if matches(key, free) or old.get(key, UNSET) == new.get(key, UNSET):
            continue
        if holds_secret(key, old.get(key)):  # A stored secret has to be replaced by a variable's name.
            continue
        values = [flat[key] if key in flat else argument_default(flat, key) for flat in (old, new)]
        if values[0] != values[1] and any(value not in (None, UNSET) for value in values):
            found[key] = (values[0], values[1])
    return found


def describe(changed: Mapping[str, tuple[Any, Any]]) -> list[str]:
    """A line of text for each key that `differences` has found."""
    shown = {key: ["unset" if value is UNSET else value for value in values] for key, values in changed.items()}
    return [f"  {key}: {before} before, {after} now" for key, (before, after) in shown.items()]


def align_arguments(flats: Sequence[dict[str, Any]]) -> None:
    """Where flattened configs share one of Baton's targets, give each the default of an argument that only others set.

    The user's own targets are left alone, since reading runs should execute none of the user's code.
    """
    known = {(key, found[0]) for flat in flats for key in flat if (found := target_over(flat, key))}
    for key, target in sorted(each for each in known if not each[0].endswith("._target_")):
        for flat in flats:
            if key in flat or not target.startswith("components.") or (target_over(flat, key) or [None])[0] != target:
                continue
            if (value := argument_default(flat, key)) is not UNSET and not isinstance(value, Mapping):
                flat[key] = value


def target_over(flat: Mapping[str, Any], key: str) -> tuple[str, list[str]] | None:
    """The nearest `_target_` above a key of a flattened config, and the parts of the key below that."""
    parts = key.split(".")
    for depth in reversed(range(1, len(parts))):
        if isinstance(target := flat.get(".".join([*parts[:depth], "_target_"])), str):
            return target, parts[depth:]
    return None


def argument_default(flat: Mapping[str, Any], key: str) -> Any:
    """The value that a key takes if the flattened config lacks it, as YAML would hold it, or else `UNSET`."""
    if not (found := target_over(flat, key)) or any(other.startswith(f"{key}.") for other in flat):
        return UNSET
    name, parts = found
    try:
        holder = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError):
        return UNSET
    value = UNSET
    for part in parts:
        if isinstance(value, Mapping):
            value = value.get(part, UNSET)
        elif holder and (parameter := accepted_keys(holder).get(part)):
            value = _plain(_default(holder, parameter))
            kind = annotation_of(holder, parameter)
            holder = next(filter(dataclasses.is_dataclass, (kind, *typing.get_args(kind))), None)
        else:
            return UNSET
    return value


def _default(holder: Any, parameter: inspect.Parameter) -> Any:
    field = getattr(holder, "__dataclass_fields__", {}).get(parameter.name)
    return field.default_factory() if field and callable(field.default_factory) else parameter.default


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value
