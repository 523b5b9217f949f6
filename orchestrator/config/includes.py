"""Choices inside other choices: `watch=math`, `reward.base=exact`, `data.sources.sums=arithmetic`.

A node with `_from_: GROUP/NAME` stands for that file's content, with the node's other keys merged over it.
A defaults list cannot do this job: it merges a new choice into the old one, whose keys would stay.
"""

import copy
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from components.errors import ConfigError, did_you_mean
from orchestrator.config.repository import Repository, merged_content
from orchestrator.config.shorthands import FROM, with_eval_sets_written_out

_GROUP_OF_MEMBERS = {
    "parts": "reward",
    "domains": "reward",
    "constraints": "reward",
    "checks": "reward",
    "sources": "data",
}
_GROUP_IN_ROLES = {slot: f"algo/{slot}" for slot in ("loss", "advantage", "aggregation", "reference")}
_GROUP_IN_ROLES["optimizer"] = "optimizer"


def group_at(key: str) -> str | None:
    """The group whose choices may stand at this key."""
    *outer, last = key.split(".")
    if len(outer) == 2 and outer[0] == "models":
        return _GROUP_IN_ROLES.get(last)
    if key == "watch" or (outer and last in ("reward", "verifier", "rule")):
        return "reward"
    if outer and last == "base":
        return "rollout" if outer[0] == "rollout" else "reward"
    return _GROUP_OF_MEMBERS.get(outer[-1]) if outer else None


def as_includes(overrides: Sequence[str], groups: Mapping[str, Collection[str]]) -> list[str]:
    """The overrides, with each such choice written as a `_from_` and moved ahead of the keys that are set on it."""
    first, rest = [], []
    for override in with_eval_sets_written_out(overrides):
        key, _, name = override.lstrip("+").partition("=")
        if (group := group_at(key)) and name.isidentifier() and name != "null":
            if name not in groups[group]:
                raise ConfigError(f"There is no {key}={name}. {did_you_mean(name, groups[group])}")
            first.append([f"{key}=null", f"{key}.{FROM}={group}/{name}"])
        else:
            rest.append(override)
    return [word for words in sorted(first, key=lambda words: words[0].count(".")) for word in words] + rest


def expanded(node: Any, repository: Repository) -> Any:
    """The config with each `_from_` replaced by the content of the file that it names."""
    if not isinstance(node, dict):
        return copy.deepcopy(node)
    own = {key: value for key, value in node.items() if key != FROM}
    merged = _laid_over(_content_of(str(node[FROM]), repository), own) if FROM in node else own
    return {key: expanded(value, repository) for key, value in merged.items()}


def _content_of(choice: str, repository: Repository) -> dict[str, Any]:
    """The choice's own section, with whatever its defaults list includes."""
    if not repository.config_exists(choice):
        raise ConfigError(f"{FROM}: {choice} names no file. Write GROUP/NAME, as in reward/math.")
    content: Any = {}
    for entry in repository.defaults_list([], choice).defaults:
        content = merged_content(content, repository.placed_content(entry))
    for name in choice.split("/")[:-1]:
        content = content.get(name) if isinstance(content, dict) else None
    if not isinstance(content, dict):
        raise ConfigError(f"{FROM}: {choice} sets no keys of its own group.")
    return content


def _laid_over(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)) or FROM in over:
        return over
    return base | {key: _laid_over(base.get(key), value) for key, value in over.items()}
