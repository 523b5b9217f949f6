"""What one choice suggests for other keys, and which of those suggestions are taken.

A preset suggests a choice of another group with an `override` in its defaults list. What a defaults list cannot say
stands under `_suggests_`: a single value, or a choice of a group that Hydra composes later than the preset's own.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from hydra.core.default_element import ConfigDefault, GroupDefault

from orchestrator.config import catalogue
from orchestrator.config.catalogue import Groups
from orchestrator.config.config_file import read_config_file
from orchestrator.config.override_text import as_overrides
from orchestrator.config.overrides import key_of
from orchestrator.config.repository import suggested_group
from orchestrator.keys import flatten


class Suggestion(NamedTuple):
    override: str
    by: str
    """The name of the choice that makes it."""
    is_taken: bool


def suggestions(overrides: Sequence[str], groups: Groups, set_in_files: Collection[str] = ()) -> list[Suggestion]:
    """The suggestions of the choices among the overrides, and then those of the suggested choices.

    A suggestion loses to an override, to a dotted key in `set_in_files`, to the algorithm's own choice for one of its
    slots, and to an earlier suggestion.
    """
    settled = {*map(_dotted_key, overrides), *set_in_files}
    if "model.path" in settled:
        settled.add("model")  # A preset's learning rate is for its own model.
    for word in overrides:
        if key_of(word) == "algo":
            settled |= {slot for _, file in _chosen_files(word, groups) for slot in _slots_chosen_by(file)}
    in_comments = is_first_release(groups)
    found, waiting = [], list(overrides)
    while waiting:
        choice = waiting.pop(0)
        for name, file in _chosen_files(choice, groups):
            if in_comments:
                words = list(read_config_file(file).suggests_in_comment)
            else:
                words = suggested_by(key_of(choice), name, groups)
            # A key goes with its group: a number for one choice is not meant for another.
            lost = settled.intersection(map(_dotted_key, words))
            for word in words:
                is_taken = not any(f"{_dotted_key(word)}.".startswith(f"{key}.") for key in lost)
                found.append(Suggestion(word, name, is_taken))
                if is_taken:
                    waiting.append(word)
            settled.update(map(_dotted_key, words))
    return found


def suggested_by(group: str, name: str, groups: Groups) -> list[str]:
    """The overrides that a choice suggests, including those of the choices that its defaults list extends."""
    file = read_config_file(groups[group][name])
    words = []
    for entry in file.defaults:
        if isinstance(entry, GroupDefault) and (other := suggested_group(entry, group)):
            words += as_overrides({other: entry.value})
        elif isinstance(entry, ConfigDefault) and not entry.package and entry.path in groups[group].keys() - {name}:
            words += suggested_by(group, str(entry.path), groups)
    words += as_overrides(dict(flatten(file.suggests)))
    return list({key_of(word): word for word in words}.values())


def is_first_release(groups: Groups) -> bool:
    """Whether the presets are a copy that Baton 0.1.0 froze for a grid, a study or a recipe."""
    file = groups.get("reward", {}).get("code")
    if not file or not file.parents[1].match(str(catalogue.FROZEN)):
        return False
    return bool(read_config_file(file).suggests_in_comment)


def _dotted_key(override: str) -> str:
    return key_of(override).replace("/", ".")


def _slots_chosen_by(preset: Path) -> list[str]:
    defaults = read_config_file(preset).defaults
    return [f"algo.{entry.group}" for entry in defaults if isinstance(entry, GroupDefault) and entry.override]


def _chosen_files(override: str, groups: Groups) -> list[tuple[str, Path]]:
    group, _, names = override.partition("=")
    known = groups.get(group, {})
    return [(name, known[name]) for name in map(str.strip, names.strip("[]").split(",")) if name in known]
