"""Finds the user's config folders: `--config-dir`, `conf/` in the working folder, and `hydra.searchpath`."""

import functools
import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from components.errors import ConfigError
from orchestrator.config import catalogue
from orchestrator.config.config_file import read_plain_yaml
from orchestrator.config.hydra_state import own_hydra_state
from orchestrator.config.overrides import key_of, parse_override
from orchestrator.config.targets import allow_imports_from
from orchestrator.console import warn

SEARCH_PATH = "hydra.searchpath"


def user_folders(
    config_dirs: Sequence[Path] = (), overrides: Sequence[str] = (), config_file: Path | None = None
) -> list[Path]:
    """The folders in the order in which they are searched, after Baton's own presets."""
    folders = list(config_dirs)
    known = {folder.resolve() for folder in (*config_dirs, catalogue.shipped("conf"))}
    for folder in (Path.cwd() / "conf", *named_folders(overrides, config_file)):
        if folder.is_dir() and folder.resolve() not in known:
            known.add(folder.resolve())
            folders.append(folder)
    return folders


def named_folders(overrides: Sequence[str], config_file: Path | None = None) -> list[Path]:
    """Those of `hydra.searchpath`. As in Hydra, the command line's list replaces the root config's."""
    entries: Any = []
    if typed := [word for word in overrides if key_of(word) == SEARCH_PATH]:
        entries = parse_override(typed[-1]).value()
    elif config_file and config_file.is_file() and b"searchpath" in config_file.read_bytes():
        content = read_plain_yaml(config_file)
        if isinstance(content.get("hydra"), dict):
            entries = content["hydra"].get("searchpath") or []
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        raise ConfigError(f"{SEARCH_PATH} should be a list, such as [pkg://my_package.conf,file://more_conf].")
    if not entries:
        return []
    try:
        with own_hydra_state():
            entries = list(OmegaConf.create(entries))
    except OmegaConfBaseException as error:
        raise ConfigError(f"{SEARCH_PATH}: {str(error).splitlines()[0]}") from None
    folders = [folder_of(entry).absolute() for entry in entries]
    for entry, folder in zip(entries, folders, strict=True):
        if not folder.is_dir():
            raise ConfigError(f"{SEARCH_PATH} has {entry}, but {folder} is not a folder.")
    return folders


def folder_of(entry: str) -> Path:
    """The folder that a path, `file://PATH` or `pkg://PACKAGE` names."""
    scheme, has_scheme, rest = entry.partition("://")
    if not has_scheme or scheme == "file":
        return Path(rest if has_scheme else entry).expanduser()
    if scheme != "pkg":
        raise ConfigError(f"Baton reads configs from file:// and pkg://, and not from {entry}.")
    allow_imports_from(Path.cwd())
    try:
        spec = importlib.util.find_spec(rest.replace("/", ".").strip("."))
    except (ImportError, ValueError):
        spec = None
    if not spec or not spec.submodule_search_locations:
        raise ConfigError(f"{entry} names no package. Install it, or put it into {Path.cwd()}.")
    return Path(next(iter(spec.submodule_search_locations)))


def is_baton_checkout(conf: Path) -> bool:
    """Whether the folder is the `conf/` of a copy of Baton, whose presets are expected to have the same names."""
    return (conf.parent / "orchestrator" / "config").is_dir()


def warn_of_unused_root_config() -> None:
    """Warns of a `conf/config.yaml` that looks meant for Baton. It may be any program's, so it has to be named."""
    file = Path.cwd() / "conf" / "config.yaml"
    if file.is_file() and not is_baton_checkout(file.parent):
        text = file.read_text(encoding="utf-8", errors="replace")
        if re.search(r"^(\s*- (override )?/?)?(algo|reward):", text, re.MULTILINE):
            warn_once(f"{file} is read only when you name it. Add conf/config.yaml to the command if it is for Baton.")


@functools.cache
def warn_once(message: str) -> None:
    warn(message)
