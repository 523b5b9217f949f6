"""Applies what a `hydra:` block says of a grid: `hydra.mode`, `hydra.sweeper.params` and `hydra.sweep.dir`."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from components.errors import ConfigError
from orchestrator.config import catalogue
from orchestrator.config.compose import compose_grid_settings
from orchestrator.config.hydra_settings import GridSettings
from orchestrator.config.override_text import as_overrides
from orchestrator.config.overrides import key_of
from orchestrator.config.search_path import SEARCH_PATH
from orchestrator.sweeps.spec.axes import split_axes
from orchestrator.sweeps.spec.request import Request


def settings_before_sweeping(overrides: Sequence[str], folders: Sequence[Path], file: Path | None) -> GridSettings:
    """The settings that follow from the `hydra.*` overrides and the choices, with the first value of a swept one."""
    groups = _groups(folders, file)
    if not _may_have_block(overrides, folders, file, groups):
        return GridSettings(is_multirun=False, params=[])
    names = {*groups, *map(catalogue.top_group, groups)} - {"sweep", "recipe", "env/tools"}
    fixed, axes = split_axes([word for word in overrides if key_of(word) in names], groups)
    typed = [word for word in overrides if key_of(word).startswith("hydra.")]
    return compose_grid_settings([*typed, *fixed, *as_overrides(_first_point(axes))], folders, file)


def with_params(overrides: Sequence[str], settings: GridSettings) -> list[str]:
    """The block's swept keys and then the overrides. As in Hydra, a key on the command line replaces the block's."""
    kept = [word for word in overrides if not key_of(word).startswith("hydra.sweeper.params")]
    return [*(word for word in settings.params if key_of(word) not in map(key_of, kept)), *kept]


def with_folder(request: Request, settings: GridSettings) -> Request:
    """Fixes the sweep's folder as a plain `run_dir`, so that a `${now:…}` in it is the same for every run.

    `settings` are those that the request was made with. No experiment of the sweep may ask for another grid.
    """
    folders, file = list(map(Path, request.config_dirs)), Path(request.config_file) if request.config_file else None
    groups = _groups(folders, file)
    if not _may_have_block([*request.overrides, *request.axes], folders, file, groups):
        return request
    request.refuse_secrets()
    shared = [word for word in request.overrides if not key_of(word).startswith("recipe.")]
    axes = {key: values for key, values in request.axes.items() if not key.startswith("recipe.")}
    point = _first_point(axes)
    first = compose_grid_settings([*shared, *as_overrides(point)], folders, file, with_dir=True)
    if not set(map(key_of, first.params)) <= set(map(key_of, settings.params)):
        raise _another_grid("An experiment of this sweep")
    for key in (key for key in axes if _is_own_group(key_of(key), groups)):
        for value in axes[key][1:]:
            other = compose_grid_settings([*shared, *as_overrides(point | {key: value})], folders, file)
            if (other.params, other.folder_as_written) != (first.params, first.folder_as_written):
                raise _another_grid(f"{key}={value}")
    kept = [word for word in request.overrides if key_of(word) != SEARCH_PATH]  # Its folders are in the request.
    if first.folder and "run_dir" not in axes:
        kept = [word for word in kept if key_of(word) not in ("run_dir", "hydra.sweep.dir")]
        kept += as_overrides({"run_dir": first.folder})
    return dataclasses.replace(request, overrides=kept)


def _groups(folders: Sequence[Path], file: Path | None) -> catalogue.Groups:
    return catalogue.groups([*folders, *([file.parent] if file else [])])


def _is_own_group(key: str, groups: catalogue.Groups) -> bool:
    return key != "recipe" and not catalogue.is_component(key) and bool(catalogue.choices_in(key, groups))


def _may_have_block(
    overrides: Sequence[str], folders: Sequence[Path], file: Path | None, groups: catalogue.Groups
) -> bool:
    """Baton's presets have no `hydra:` block, so most commands need not look for one."""
    keys = map(key_of, overrides)
    return bool(folders or file) or any(key.startswith("hydra.") or _is_own_group(key, groups) for key in keys)


def _first_point(axes: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    return {key: values[0] for key, values in axes.items()}


def _another_grid(subject: str) -> ConfigError:
    return ConfigError(f"{subject} describes another grid in its `hydra:` block. Run that experiment alone.")
