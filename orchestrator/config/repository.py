"""Gives Hydra the config files of a list of folders, and has it work out their defaults list.

`hydra.compose` needs Hydra to be initialised, which a program can do only once at a time, and it parses every file
again on each call. So Baton calls the layer below it, which is why pyproject.toml pins Hydra's minor version.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hydra._internal.config_repository import ConfigRepository
from hydra._internal.defaults_list import DefaultsList, create_defaults_list
from hydra.core.default_element import GroupDefault, InputDefault, ResultDefault
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf

from orchestrator.config import catalogue
from orchestrator.config.config_file import SUGGESTS, ConfigFile, read_config_file
from orchestrator.config.overrides import parse_override
from orchestrator.config.search_path import is_baton_checkout, warn_once

_NO_CONTENT = OmegaConf.create()
"""The defaults list does not depend on a file's content, which `placed_content` gives instead."""


class _Cached(NamedTuple):
    defaults: DefaultsList
    loaded: dict[str, ConfigResult | None]
    """What Hydra read to work it out. It is used again only while all of that is unchanged."""


_DEFAULTS_LISTS: dict[tuple[str, ...], _Cached] = {}
"""By root config and choices. Working one out is most of the time that composing takes."""
_MOST_DEFAULTS_LISTS = 1024


class Repository(ConfigRepository):
    """Lasts for one composition, so that the next one sees any file that was edited in between."""

    def __init__(self, folders: Sequence[Path], config_file: Path | None = None) -> None:
        self.presets = catalogue.presets(folders)
        root = config_file.resolve() if config_file else self.presets / "config.yaml"
        self.root_name = root.name
        self.groups = catalogue.groups([*folders, *([root.parent] if config_file else [])])
        self.sources = []
        self._user_folders = [folder for folder in folders if folder != self.presets]
        self._own_folders = (self.presets, self.presets.resolve(), catalogue.shipped("conf"))
        search_path = [root.parent, self.presets, *folders, catalogue.shipped("conf"), catalogue.user_dir()]
        self._search_path = list(dict.fromkeys(search_path))
        self._found: dict[str, tuple[Path, ConfigFile] | None] = {}
        self._loaded: dict[str, ConfigResult | None] = {}

    def defaults_list(self, overrides: Sequence[str], config_name: str | None = None) -> DefaultsList:
        """Which files make up the root config, or the named one, and in which order."""
        choices: list[Override] = []
        values: list[Override] = []
        for override in map(parse_override, overrides):
            is_choice = self.group_exists(override.key_or_group) and not isinstance(override.value(), dict)
            (choices if is_choice else values).append(override)
        name = config_name or self.root_name
        key = (name, *(str(choice.input_line) for choice in choices))
        cached = _DEFAULTS_LISTS.get(key)
        if not cached or any(self.load_config(path) != result for path, result in cached.loaded.items()):
            if len(_DEFAULTS_LISTS) >= _MOST_DEFAULTS_LISTS:
                _DEFAULTS_LISTS.clear()
            self._loaded = {}
            defaults = create_defaults_list(self, name, choices, prepend_hydra=False, skip_missing=False)
            cached = _DEFAULTS_LISTS[key] = _Cached(defaults, dict(self._loaded))
        return replace(cached.defaults, config_overrides=values)

    def file(self, config_path: str) -> ConfigFile:
        found = self._find(config_path)
        assert found, config_path
        return found[1]

    def placed_content(self, entry: ResultDefault, leave_out: Sequence[str] = ()) -> Any:
        """The content of an entry's file, nested under the entry's package."""
        content = self.file(str(entry.config_path)).content
        if leave_out:
            content = {key: value for key, value in content.items() if key not in leave_out or not value}
        for name in reversed(entry.package.split(".") if entry.package else []):
            content = {name: content}
        return content

    def has_read_user_files(self) -> bool:
        """Whether any file so far was not one of Baton's presets. A site's settings do not count."""
        read = {path: found[0] for path, found in self._found.items() if found and not path.startswith("site/")}
        return any(not self._is_preset(path, folder) for path, folder in read.items())

    def load_config(self, config_path: str) -> ConfigResult | None:
        self._loaded[config_path] = self._result(config_path)
        return self._loaded[config_path]

    def _result(self, config_path: str) -> ConfigResult | None:
        if not (found := self._find(config_path)):
            return None
        folder, file = found
        defaults = list(file.defaults)
        if self._is_preset(config_path, folder):
            # `suggestions` applies these, because Hydra lets the later group win and Baton the one typed first.
            defaults = [entry for entry in defaults if not suggested_group(entry, config_path)]
        return ConfigResult("baton", str(folder), _NO_CONTENT, {"package": file.package}, defaults)

    def config_exists(self, config_path: str) -> bool:
        return self._find(config_path) is not None

    def group_exists(self, config_path: str) -> bool:
        return bool(catalogue.choices_in(config_path, self.groups))

    def get_group_options(self, group_name: str, results_filter: ObjectType | None = None) -> list[str]:
        return sorted(self.groups.get(group_name, ()))

    def _is_preset(self, config_path: str, folder: Path) -> bool:
        # In a checkout, the user's experiments lie in the same folder as the presets.
        return folder in self._own_folders and (catalogue.is_component(config_path) or config_path == "config.yaml")

    def _find(self, config_path: str) -> tuple[Path, ConfigFile] | None:
        if config_path not in self._found:
            self._found[config_path] = None
            name = config_path if config_path.endswith((".yaml", ".yml")) else f"{config_path}.yaml"
            if folder := next((folder for folder in self._search_path if (folder / name).is_file()), None):
                file = read_config_file(folder / name)
                self._found[config_path] = (folder, file)
                if self.presets == catalogue.shipped("conf"):  # Frozen copies were checked when they were made.
                    self._warn_of_what_has_no_effect(name, folder, file)
        return self._found[config_path]

    def _warn_of_what_has_no_effect(self, name: str, folder: Path, file: ConfigFile) -> None:
        if file.suggests_in_comment:
            warn_once(f"The `# suggests:` comment in {folder / name} has no effect. Write a `{SUGGESTS}` section.")
        if folder == self.presets and catalogue.is_component(name):
            for other in self._user_folders:
                hidden = other / name
                is_different = hidden.is_file() and hidden.read_bytes() != (folder / name).read_bytes()
                if is_different and not is_baton_checkout(other):
                    warn_once(f"{hidden} is not used, because a preset of Baton's has that name. Rename it.")


def suggested_group(entry: InputDefault, config_path: str) -> str | None:
    """The group for which an entry of a preset's defaults list suggests a choice: `override /GROUP: NAME`."""
    if not isinstance(entry, GroupDefault) or not entry.override or not str(entry.group).startswith("/"):
        return None
    group = str(entry.group).removeprefix("/")
    if not catalogue.is_component(group):
        return None
    if entry.package is None:  # The preset has the header `@package _global_`.
        return group if catalogue.top_group(group) != catalogue.top_group(config_path) else None
    return group if entry.package == f"_global_.{group.replace('/', '.')}" else None


def merged_content(base: Any, over: Any) -> Any:
    """Merges two files' contents as `OmegaConf.merge` does, in a small part of its time. Neither is changed."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: merged_content(base[key], value) if key in base else value for key, value in over.items()}
    return base if over == "???" else over
