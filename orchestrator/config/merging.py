"""Merges the files of the defaults list and the overrides into one config, which is not yet resolved."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.defaults_list import DefaultsList
from hydra.core.default_element import GroupDefault, ResultDefault
from hydra.errors import ConfigCompositionException
from omegaconf import DictConfig, OmegaConf

from components.errors import ConfigError
from orchestrator.config import catalogue
from orchestrator.config.includes import as_includes
from orchestrator.config.override_text import as_overrides
from orchestrator.config.overrides import for_hydra, key_of
from orchestrator.config.repository import Repository, merged_content
from orchestrator.config.suggestions import Suggestion, is_first_release, suggestions
from orchestrator.keys import flatten


@dataclass(frozen=True)
class Merged:
    node: DictConfig
    choices: dict[str, str]
    """The choice in each config group."""
    overrides: list[str]
    """The command line's, as Hydra got them."""
    chosen_in_files: dict[str, Any]
    """The choices that an experiment or another file of the user's makes with `override` in its defaults list."""
    set_in_files: list[str]
    """The dotted keys that such a file sets on top of the presets."""
    sections_in_files: list[str]
    """The top-level keys that any file of the defaults list sets."""
    suggestions: list[Suggestion]


def merge(
    repository: Repository, overrides: Sequence[str], *, suggests: bool = True, picks_model: bool = True
) -> Merged:
    """`suggests` applies the presets' suggestions, and `picks_model` gives a bare `model.path` its own preset."""
    groups = repository.groups
    ready, defaults = _with_own_groups_appended(repository, _for_hydra(overrides, groups))
    chosen: dict[str, Any] = {}
    set_in_files: list[str] = []
    if not is_first_release(groups):  # Its presets made suggestions only for the choices on the command line.
        chosen, set_in_files = _chosen_in_files(defaults), _set_in_files(repository, defaults)
    suggested = []
    if suggests:
        suggested = suggestions([*overrides, *as_overrides(chosen)], groups, set_in_files)
    implied = _for_hydra([each.override for each in suggested if each.is_taken], groups)
    keys = {*map(key_of, overrides), *chosen}
    if picks_model and "model.path" in keys and "model" not in keys:
        implied.insert(0, "model=custom")  # The default model's learning rate would wreck a large one.
    if implied:
        defaults = repository.defaults_list([*implied, *ready])
    swapped = _swapped_slots(repository, defaults)
    content: Any = {}
    for entry in defaults.defaults:
        placed = repository.placed_content(entry, swapped if _is_algo_preset(entry) else ())
        if not isinstance(placed, dict):
            raise ConfigError(f"{entry.config_path} is not a config: it should hold keys and values.")
        if not entry.primary and "hydra.searchpath" in dict(flatten(placed)):
            raise ConfigError(
                f"{entry.config_path} sets hydra.searchpath, which Hydra allows only in the root config and on the "
                "command line. Move it there."
            )
        content = merged_content(content, placed)
    node = OmegaConf.create(content)
    OmegaConf.set_struct(node, True)
    ConfigLoaderImpl._apply_overrides_to_config(defaults.config_overrides, node)
    OmegaConf.set_struct(node, False)
    choices = _choices(defaults, [*as_overrides(chosen), *implied, *ready])
    return Merged(node, choices, ready, chosen, set_in_files, list(content), suggested)


def _for_hydra(overrides: Sequence[str], groups: catalogue.Groups) -> list[str]:
    return [for_hydra(override, groups) for override in as_includes(overrides, groups)]


def _with_own_groups_appended(repository: Repository, overrides: list[str]) -> tuple[list[str], DefaultsList]:
    """`experiment=x` needs no `+`: a user's own group that the root config does not list is appended to it."""
    while True:
        try:
            return overrides, repository.defaults_list(overrides)
        except ConfigCompositionException as error:
            unlisted = re.match(r"Could not override '(.+)'\. No match", str(error))
            if not unlisted or catalogue.is_component(unlisted[1]):
                raise
            overrides = [f"+{word}" if word.startswith(f"{unlisted[1]}=") else word for word in overrides]


def _chosen_in_files(defaults: DefaultsList) -> dict[str, Any]:
    """Not an algorithm's choices for its own slots, nor an environment's for its tools."""
    chosen = {}
    for group, origin in defaults.overrides.override_metadata.items():
        file = origin.containing_config_path
        if file and catalogue.top_group(file) != catalogue.top_group(group):
            chosen[group] = defaults.overrides.override_choices[group]
    return chosen


def _set_in_files(repository: Repository, defaults: DefaultsList) -> list[str]:
    """The keys of the user's files that come after the algorithm's, and so are meant to win over the presets."""
    keys: list[str] = []
    for entry in defaults.defaults:
        if _is_algo_preset(entry):
            keys.clear()
        elif not catalogue.is_component(str(entry.config_path)):
            content = repository.placed_content(entry)
            keys += [key for key, _ in flatten(content if isinstance(content, dict) else {})]
    return keys


def _is_algo_preset(entry: ResultDefault) -> bool:
    return entry.package == "algo" and str(entry.config_path).startswith("algo/")


def _swapped_slots(repository: Repository, defaults: DefaultsList) -> list[str]:
    """The slots whose choice is not the algorithm's own. DAPO's clip of 0.28 must not reach `algo/loss=gspo`."""
    own: dict[str, Any] = {}
    for entry in filter(_is_algo_preset, defaults.defaults):
        listed = repository.file(str(entry.config_path)).defaults
        own |= {str(each.group): each.value for each in listed if isinstance(each, GroupDefault)}
    chosen = defaults.overrides.override_choices
    return [slot for slot, choice in own.items() if chosen.get(f"algo/{slot}", choice) != choice]


def _choices(defaults: DefaultsList, overrides: Sequence[str]) -> dict[str, str]:
    """Hydra records single choices only, so a list such as `shaper=[a,b]` is read from the overrides."""
    choices = {group: name for group, name in defaults.overrides.known_choices.items() if name}
    for group, _, value in (override.partition("=") for override in overrides):
        if value.startswith("[") and not group.startswith(("+", "~")):
            choices[group] = value
    return choices
