"""Checks the overrides that the user typed, and rewrites them in Hydra's stricter grammar."""

import functools
import re
from collections.abc import Collection

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from components.errors import ConfigError, did_you_mean
from orchestrator.config.catalogue import Groups, choices_in, is_component

_OVERRIDE = re.compile(r"(?P<prefix>~|\+{0,2})(?P<key>[\w./@$-]+)(?:=(?P<value>.*))?", re.DOTALL)


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


@functools.lru_cache(maxsize=4096)
def parse_override(override: str) -> Override:
    try:
        return _parser().parse_overrides([override])[0]
    except HydraException as error:
        raise ConfigError(f"{override}: {str(error).splitlines()[0]}") from None


@functools.cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


def for_hydra(override: str, groups: Groups) -> str:
    """Checks a choice against its group. An unknown key is let through, because `check` has better advice for it."""
    parts = _OVERRIDE.fullmatch(override)
    if not parts or (parts["value"] is None and parts["prefix"] != "~"):
        raise ConfigError(f"{override!r} is not a setting. Write key=value, with no spaces around the =.")
    prefix, key, value = parts["prefix"], parts["key"], parts["value"]
    if prefix == "~":
        return override
    group = key.partition("@")[0]
    known = choices_in(group, groups)
    if not known and "/" not in group:
        return f"++{key}={_as_value(key, value)}"
    if not known:
        raise ConfigError(f"There is no config group {group!r}. {did_you_mean(group, groups)}")
    if not is_component(group):  # Many Hydra users write experiment=NAME.yaml.
        value = value.removesuffix(".yaml")
    choices = [choice.strip() for choice in value.strip("[]").split(",")]
    if len(choices) > 1 and not value.startswith("["):
        raise _several_values(override)
    for choice in choices:
        if choice not in known and value != "[]":
            raise ConfigError(f"There is no {group}={choice}. {_advice(group, choice, known)}")
    return f"{prefix}{key}={value}"


def _advice(group: str, choice: str, known: Collection[str]) -> str:
    if group == "model" and "/" in choice:
        return f"For a hub id or a folder, write model.path={choice}."
    if group == "data" and ("/" in choice or "." in choice):
        return f"For a file, write data=file data.path={choice}."
    return did_you_mean(choice, known)


def _as_value(key: str, value: str) -> str:
    """Text that Hydra's grammar cannot read, such as `my data (1).csv` or `Be brief, please.`, is taken as text."""
    try:
        parsed = parse_override(f"{key}={value}")
    except ConfigError:
        return _quoted(value)
    if not parsed.is_sweep_override():
        return value
    if " " in value or key.endswith("path") or key.startswith("hydra.sweeper.params."):
        return _quoted(value)
    raise _several_values(f"{key}={value}")


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _several_values(override: str) -> ConfigError:
    return ConfigError(f"{override} has several values. Add -m to run each of them, or write [a,b] for a list.")
