"""What the user typed, made ready for Hydra."""

import re
from collections.abc import Collection, Mapping

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from components.errors import ConfigError, did_you_mean

_OVERRIDE = re.compile(r"(?P<prefix>~|\+{0,2})(?P<key>[\w./@$-]+)(?:=(?P<value>.*))?", re.DOTALL)


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def for_hydra(override: str, groups: Mapping[str, Collection[str]]) -> str:
    """Check a choice against its group. Any key is let through, for the typed check to judge and to correct."""
    parts = _OVERRIDE.fullmatch(override)
    if not parts or (parts["value"] is None and parts["prefix"] != "~"):
        raise ConfigError(f"{override!r} is not a setting. Write key=value, with no spaces around the =.")
    prefix, key, value = parts["prefix"], parts["key"], parts["value"]
    if prefix == "~":
        return override
    if key.startswith(("hydra.", "hydra/")) and key != "hydra.searchpath":
        raise ConfigError(f"{key} has no effect here. Use run_dir for the folder and hardware=slurm for a cluster.")
    group = key.partition("@")[0]
    if group not in groups and "/" not in group:
        return override if key == "hydra.searchpath" else f"++{key}={_as_value(key, value)}"
    if group not in groups:
        raise ConfigError(f"There is no config group {group!r}. {did_you_mean(group, groups)}")
    choices = [choice.strip() for choice in value.strip("[]").split(",")]
    if len(choices) > 1 and not value.startswith("["):
        raise _several_values(override)
    for choice in choices:
        if choice not in groups[group] and value != "[]":
            raise ConfigError(f"There is no {group}={choice}. {_advice(group, choice, groups[group])}")
    return override


def _advice(group: str, choice: str, known: Collection[str]) -> str:
    if group == "model" and "/" in choice:
        return f"For a hub id or a folder, write model.path={choice}."
    if group == "data" and ("/" in choice or "." in choice):
        return f"For a file, write data=file data.path={choice}."
    return did_you_mean(choice, known)


def _as_value(key: str, value: str) -> str:
    """Text that Hydra's grammar cannot read, such as `my data (1).csv` or `Be brief, please.`, is taken as text."""
    try:
        parsed = OverridesParser.create().parse_override(f"{key}={value}")
    except HydraException:
        return _quoted(value)
    if not parsed.is_sweep_override():
        return value
    if " " in value or key.endswith("path"):
        return _quoted(value)
    raise _several_values(f"{key}={value}")


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _several_values(override: str) -> ConfigError:
    return ConfigError(f"{override} has several values. Add -m to run each of them, or write [a,b] for a list.")
