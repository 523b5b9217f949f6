"""Tells a top-level key of the user's own, such as `+my.key=3`, from a misspelt key of Baton's.

The user's keys stay in the config, so that they are stored, logged and compared. `user_keys` lists them, so that
`check` passes over them and refuses every other key that it does not know.
"""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from components.errors import ConfigError
from orchestrator.config import catalogue
from orchestrator.config.config_file import read_config_file
from orchestrator.config.foreign_keys import VERL_SECTIONS, foreign_advice
from orchestrator.config.overrides import key_of
from orchestrator.keys import flatten

USER_KEYS = "user_keys"


def with_user_keys_listed(
    config: dict[str, Any], unresolved: Mapping[str, Any], overrides: Sequence[str], in_files: Collection[str]
) -> dict[str, Any]:
    """A key is the user's if it is interpolated somewhere, or if it was added on purpose and resembles none of ours.

    It was added on purpose if it was typed with a `+`, or if it is among the top-level keys `in_files`.
    """
    ours = _our_sections()
    unknown = [name for name in config if name not in ours and name != USER_KEYS]
    if not unknown:
        return config
    listed = _listed(config)
    added = {*in_files, *(key_of(word).partition(".")[0] for word in overrides if word.startswith("+"))}
    interpolated = re.findall(r"(?<!\\)\$\{(?:oc\.[\w.]+:)?\s*\.*([\w-]+)", " ".join(_texts(unresolved)))
    for name in unknown:
        if name not in listed and (name in interpolated or (name in added and not _is_slip(name, config, ours))):
            listed.append(name)
    return config | {USER_KEYS: listed} if listed else config


def without_user_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    if USER_KEYS not in config:
        return dict(config)
    own = {USER_KEYS, *_listed(config)} - _our_sections()
    return {name: value for name, value in config.items() if name not in own}


def _listed(config: Mapping[str, Any]) -> list[str]:
    listed = config.get(USER_KEYS, [])
    if not isinstance(listed, list) or not all(isinstance(name, str) for name in listed):
        raise ConfigError(f"{USER_KEYS} should list the top-level keys that are your own, as in [notes,tags].")
    return list(listed)


def _our_sections() -> set[str]:
    root = read_config_file(catalogue.shipped("conf") / "config.yaml").content
    return {*root, *catalogue.COMPONENT_GROUPS} - {"site"}


def _texts(node: Any) -> list[str]:
    if isinstance(node, Mapping):
        node = list(node.values())
    if isinstance(node, list):
        return [text for item in node for text in _texts(item)]
    return [node] if isinstance(node, str) else []


def _is_slip(name: Any, config: Mapping[str, Any], ours: Collection[str]) -> bool:
    """Whether a key looks meant for Baton: `stepz`, `lr` for `optim.lr`, `optimizer.lr`, or a key of TRL or verl."""
    if not isinstance(name, str) or "." in name or difflib.get_close_matches(name, ours, cutoff=0.75):
        return True
    sections = {each: config[each] for each in ours if isinstance(config.get(each), Mapping) and each != "data"}
    known = [f"{section}.{key}" for section, keys in sections.items() for key in keys]
    if isinstance(config[name], Mapping):
        keys = [key for key, _ in flatten({name: config[name]})]
        return f"{name}." in VERL_SECTIONS or any(difflib.get_close_matches(key, known, cutoff=0.8) for key in keys)
    return bool(foreign_advice(name)) or any(key.endswith(f".{name}") for key in known)
