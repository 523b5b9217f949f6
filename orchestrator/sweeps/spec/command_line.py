"""Builds a `Request` from the command line and from the file of a study or a recipe."""

import copy
import dataclasses
import shutil
from collections.abc import Sequence
from pathlib import Path

from components.errors import ConfigError, did_you_mean
from orchestrator.config import catalogue
from orchestrator.config.override_text import as_overrides
from orchestrator.config.overrides import key_of
from orchestrator.config.preparing import Kind
from orchestrator.keys import flatten
from orchestrator.recipes.stages import select_size
from orchestrator.sweeps.spec.axes import split_axes
from orchestrator.sweeps.spec.request import Request
from orchestrator.sweeps.spec.yaml_file import parse_yaml, read_yaml


def ready_sweeps(config_dirs: Sequence[Path] = ()) -> dict[str, Path]:
    """Returns the sweep files by name: Baton's own, and those in `sweeps/` of the working folder or a config folder."""
    folders = [catalogue.shipped("sweeps"), Path("sweeps"), *(folder / "sweeps" for folder in config_dirs)]
    return {file.stem: file for folder in folders for file in sorted(folder.glob("*.yaml"))}


def grid_request(kind: Kind, overrides: Sequence[str], config_dirs: Sequence[Path], file: Path | None) -> Request:
    fixed, axes = split_axes(overrides, catalogue.groups([*config_dirs, *([file.parent] if file else [])]))
    name = "_".join(["eval" if kind == "eval" else "grid", *(key.lstrip("+") for key in axes)])[:60]
    folders = [str(folder.absolute()) for folder in config_dirs]
    return Request(kind, name, fixed, folders, str(file.absolute()) if file else None, str(Path.cwd()), axes)


def study_request(overrides: Sequence[str], config_dirs: Sequence[Path], file: Path | None) -> Request:
    """Builds a study's request. Overrides on the command line take precedence over the file's `base`."""
    name = next(word.partition("=")[2] for word in reversed(overrides) if key_of(word) == "sweep")
    source = _find(name, config_dirs)
    sweep = read_yaml(source)
    base = sweep.pop("base", None) or {}
    if not isinstance(base, dict):
        raise ConfigError(f"In {source}, `base` should hold keys and values, such as `model: tiny`.")
    request = grid_request("train", [word for word in overrides if not _is_sweep_key(word)], config_dirs, file)
    if request.axes:
        raise ConfigError(
            f"{next(iter(request.axes))} has several values. In a study, they go into the file's `space`."
        )
    shared = dataclasses.replace(request, name=source.stem, overrides=as_overrides(dict(flatten(base))), sweep=sweep)
    own = [word for word in overrides if _is_sweep_key(word) and key_of(word) != "sweep"]
    return amended(shared, [*request.overrides, *own])


def recipe_request(overrides: Sequence[str], config_dirs: Sequence[Path], file: Path | None) -> Request:
    """Builds a recipe's request. `recipe.size` defaults to `paper` on a GPU or SLURM, and to `small` on a CPU."""
    typed = {key_of(word): word.partition("=")[2] for word in overrides}
    if "sweep" in typed:
        raise ConfigError("A study tunes one run. Sweep a recipe as a grid, as in -m recipe=NAME recipe.STAGE.KEY=a,b.")
    known, name = catalogue.groups(config_dirs).get("recipe", {}), typed["recipe"]
    if not (source := Path(name).expanduser()).is_file():
        if name not in known:
            raise ConfigError(f"There is no recipe={name}. {did_you_mean(name, known)} A YAML file's path works too.")
        source = known[name]
    is_large = typed.get("hardware") == "slurm" or (typed.get("hardware") != "cpu" and shutil.which("nvidia-smi"))
    recipe = select_size(read_yaml(source), typed.get("recipe.size", "paper" if is_large else "small"), str(source))
    rest = [word for word in overrides if key_of(word) not in ("recipe", "recipe.size")]
    return dataclasses.replace(grid_request("train", rest, config_dirs, file), name=source.stem, recipe=recipe)


def amended(request: Request, overrides: Sequence[str]) -> Request:
    """Applies more overrides to a request. Those such as `sweep.trials=40` change the study, and others its runs."""
    own = [word for word in overrides if _is_sweep_key(word)]
    fixed, axes = split_axes([word for word in overrides if word not in own], catalogue.groups())
    for word in [word for word in fixed if key_of(word) in request.axes]:  # One more value for a grid.
        fixed.remove(word)
        axes |= split_axes([f"{key_of(word)}=choice({word.partition('=')[2]})"], {})[1]
    if own and request.sweep is None:
        raise ConfigError(f"{own[0]} is for a study, and this is a grid. Add values instead, as in seed=2,3.")
    sweep = copy.deepcopy(request.sweep)
    for word in own:
        key, _, text = word.lstrip("+").partition("=")
        _, *names = key.split(".", 2)  # The keys of `space` have dots of their own.
        if sweep is None or not names:
            raise ConfigError("A study cannot change its file. Set single keys, as in sweep.trials=40.")
        value = parse_yaml(f"value: {text}", word)["value"]
        if len(names) == 2:
            section = sweep.get(names[0]) or {}
            value = (section if isinstance(section, dict) else {"name": section}) | {names[1]: value}
        sweep[names[0]] = value
    return dataclasses.replace(request.with_overrides(fixed), axes=request.axes | axes, sweep=sweep)


def _is_sweep_key(override: str) -> bool:
    return key_of(override).partition(".")[0] == "sweep"


def _find(name: str, config_dirs: Sequence[Path]) -> Path:
    known, file = ready_sweeps(config_dirs), Path(name).expanduser()
    if file.is_file():
        return file
    if name.removesuffix(".yaml") in known:
        return known[name.removesuffix(".yaml")]
    if "/" in name or file.suffix:
        raise ConfigError(f"There is no sweep file {name}. Give the path of a YAML file, or see `list sweep`.")
    raise ConfigError(f"There is no sweep={name}. {did_you_mean(name, known)}")
