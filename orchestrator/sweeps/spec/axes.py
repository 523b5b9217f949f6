"""Parses the axes of a grid, such as `-m algo=grpo,rloo seed=0,1`, and names its points."""

import hashlib
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, ValueType
from hydra.errors import HydraException

from components.errors import ConfigError
from orchestrator.config.override_text import as_overrides, override_text

MAX_RUNS = 10_000

Point = dict[str, Any]
"""A point of a grid or a search space, which has one value for each swept key."""


def label(point: Mapping[str, Any]) -> str:
    return " ".join(as_overrides(point))


def folder_name(point: Mapping[str, Any]) -> str:
    """Returns a name such as `algo-grpo_seed-0`. If it had to be shortened or escaped, a hash keeps it unique."""
    whole = "_".join(f"{key.lstrip('+').replace('/', '.')}-{override_text(value)}" for key, value in point.items())
    name = re.sub(r"[^\w.+-]+", "-", whole, flags=re.ASCII)[:100]
    return (name or "run") if name == whole else f"{name.strip('-')}_{hashlib.sha256(whole.encode()).hexdigest()[:6]}"


def points(axes: Mapping[str, Sequence[Any]]) -> list[Point]:
    combinations = list(itertools.islice(itertools.product(*axes.values()), MAX_RUNS + 1))
    if len(combinations) > MAX_RUNS:
        raise ConfigError(f"This grid has over {MAX_RUNS:,} runs. Make it smaller, or let a study search it (sweep=).")
    return [dict(zip(axes, values, strict=True)) for values in combinations]


def split_axes(
    overrides: Sequence[str], groups: Mapping[str, Collection[str]]
) -> tuple[list[str], dict[str, list[Any]]]:
    """Returns the overrides that have a single value, and the values of each key that has several."""
    fixed, axes = [], {}
    for override in overrides:
        key, _, text = override.partition("=")
        values = _values(override, groups.get(key.lstrip("+"), ()))
        if values is None or _is_text(key, text, values, groups):
            fixed.append(override)
            continue
        if not values or len(set(map(override_text, values))) < len(values):
            raise ConfigError(f"{override} {'names a value twice' if values else 'has no values'}. Correct the list.")
        axes[key] = values
    return fixed, axes


def _values(override: str, choices: Collection[str]) -> list[Any] | None:
    try:
        parsed = OverridesParser.create().parse_override(override)
    except HydraException:
        return None  # It is plain text, or a mistake that composing the config will report.
    if not parsed.is_sweep_override():
        return None
    if parsed.value_type == ValueType.GLOB_CHOICE_SWEEP:
        glob: Any = parsed.value()
        return list(glob.filter(sorted(choices)))
    if not parsed.is_discrete_sweep():
        raise ConfigError(
            f"{override} is a continuous range. List the values, or search the range with a study (sweep=)."
        )
    values: Any = itertools.islice(parsed.sweep_iterator(), MAX_RUNS + 1)
    return [Override._convert_value(value) for value in values]


def _is_text(key: str, text: str, values: list[Any], groups: Collection[str]) -> bool:
    """Returns whether a value with commas is one string, such as `Be brief, please.` or a file's name."""
    if key in groups or text.startswith(("'", '"')) or text.endswith(")"):
        return False
    is_file = key.endswith("path") and len(text) < 255 and Path(text).expanduser().exists()
    return is_file or (", " in text and any(isinstance(value, str) for value in values))
