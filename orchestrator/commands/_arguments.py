"""The arguments of the commands that compose a config: overrides, and Hydra's own flags."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import yaml

from components.errors import ConfigError
from orchestrator.commands._hydra_grid import settings_before_sweeping, with_folder, with_params
from orchestrator.config import catalogue
from orchestrator.config.compose import Composed, compose
from orchestrator.config.foreign_keys import foreign_advice
from orchestrator.config.hydra_state import own_hydra_state
from orchestrator.config.override_text import as_overrides
from orchestrator.config.overrides import key_of
from orchestrator.config.preparing import Kind
from orchestrator.config.search_path import SEARCH_PATH, folder_of, user_folders
from orchestrator.console import command_line
from orchestrator.sweeps.spec.command_line import grid_request, ready_sweeps, recipe_request, study_request
from orchestrator.sweeps.spec.request import Request


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, **options: Any) -> None:
        super().__init__(command_line(*command.split()), description=description, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        flag = re.match(r"unrecognized arguments: --([\w.]+)", message)
        raise ConfigError((flag and foreign_advice(flag[1])) or f"{message}. See `{self.prog} --help`.")


def add_config_dir(parser: Parser) -> None:
    about = "a further folder of your own config groups, beside ./conf"
    parser.add_argument("-cd", "--config-dir", type=_folder, action="append", default=[], help=about)


def _folder(text: str) -> Path:
    try:
        return folder_of(text)
    except ConfigError as error:
        raise argparse.ArgumentTypeError(str(error).removesuffix(".")) from None


def add_config_arguments(parser: Parser) -> None:
    parser.add_argument("overrides", nargs="*", help="key=value or group=choice; a FILE.yaml to start from")
    parser.add_argument("-m", "--multirun", action="store_true", help="a grid: one run for each of key=a,b")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"], help="print the config instead of running")
    parser.add_argument("-p", "--package", help="with --cfg, print only this section")
    parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)  # It always is.
    add_config_dir(parser)
    parser.add_argument("-cp", "--config-path", type=_folder, help="the folder of another root config")
    parser.add_argument("-cn", "--config-name", help="the name of another root config")
    parser.add_argument("-i", "--info", nargs="?", const="all", help="show how Hydra composes the config")
    parser.add_argument("--hydra-help", action="store_true", help="Hydra's own help")


def choices(config_dirs: Sequence[Path]) -> dict[str, dict[str, Path]]:
    """Everything that can be typed as `group=choice`, with each choice's file."""
    folders = user_folders(config_dirs)
    groups = catalogue.groups(folders) | {"sweep": ready_sweeps(folders)}
    return {group: files for group, files in groups.items() if group not in ("site", "sweeps")}


def overrides_and_file(options: argparse.Namespace) -> tuple[list[str], Path | None]:
    """Splits the arguments into the overrides and the root config file, if one was named."""
    files = [word for word in options.overrides if "=" not in word and word.endswith((".yaml", ".yml"))]
    if len(files) > 1:
        raise ConfigError(f"Give one config file to start from, not {len(files)}.")
    if files:
        return [word for word in options.overrides if word not in files], Path(files[0])
    if not (options.config_path or options.config_name):
        return options.overrides, None
    name = f"{(options.config_name or 'config').removesuffix('.yaml')}.yaml"
    places = [options.config_path]
    if not options.config_path:
        places = [*options.config_dir, catalogue.shipped("conf"), *user_folders(overrides=options.overrides)]
    return options.overrides, next((place / name for place in places if (place / name).exists()), places[0] / name)


def composed_from(options: argparse.Namespace, defaults: Sequence[str] = ()) -> Composed:
    """Composes one run. `defaults` are the command's own overrides, which the user's win over."""
    overrides, file = overrides_and_file(options)
    return compose([*defaults, *overrides], options.config_dir, file)


def request_from(
    options: argparse.Namespace, kind: Kind, defaults: Sequence[str] = (), *, is_grid: bool = False
) -> Request | None:
    """The study or the grid that was asked for, or None for one run. With `is_grid`, several values need no -m."""
    overrides, file = overrides_and_file(options)
    folders = user_folders(options.config_dir, overrides, file)
    keys = [key_of(word) for word in overrides]
    if "recipe" in keys and kind == "eval":
        raise ConfigError("A recipe names each stage's command itself. Leave `eval` out.")
    if "sweep" in keys and kind == "eval":
        raise ConfigError("A study trains, and `eval` does not. List the values instead, as in data=a,b.")
    if "sweep" not in keys and (stray := [key for key in keys if key.startswith("sweep.")]):
        raise ConfigError(f"{stray[0]} belongs to a study. Add sweep=NAME or sweep=FILE.yaml; see `list sweep`.")
    settings = settings_before_sweeping(overrides, folders, file)
    is_multirun = options.multirun or settings.is_multirun
    if "recipe" in keys:
        request = recipe_request(with_params(overrides, settings), folders, file)
    elif "sweep" in keys:
        request = study_request(with_params(overrides, settings), folders, file)
    elif is_multirun or (is_grid and grid_request(kind, overrides, folders, file).axes):
        request = grid_request(kind, [*defaults, *with_params(overrides, settings)], folders, file)
    else:
        return None
    return with_folder(request, settings)


def print_config(config: dict[str, Any], package: str | None) -> None:
    shown: Any = config
    path = package.split(".") if package and package != "_global_" else []
    for name in path:
        if not isinstance(shown, dict) or name not in shown:
            raise ConfigError(f"--package {package}: the config has no such section.")
        shown = shown[name]
    print(yaml.safe_dump(shown, sort_keys=False, allow_unicode=True), end="")


def asks_about_hydra(options: argparse.Namespace) -> bool:
    return bool(options.info or options.hydra_help or options.cfg in ("hydra", "all"))


def hand_to_hydra(options: argparse.Namespace) -> None:
    """Lets Hydra itself answer the flags that are about Hydra, such as `--info`. They start nothing."""
    import hydra

    overrides, file = overrides_and_file(options)
    root = file.absolute() if file else catalogue.shipped("conf") / "config.yaml"
    folders = [*user_folders(options.config_dir, overrides, file), catalogue.shipped("conf"), catalogue.user_dir()]
    search_path = [f"file://{folder.absolute()}" for folder in folders if folder.is_dir() and folder != root.parent]
    words = as_overrides({SEARCH_PATH: search_path}) + [word for word in overrides if key_of(word) != SEARCH_PATH]
    for flag, value in (("--info", options.info), ("--cfg", options.cfg), ("--package", options.package)):
        if value:
            words += [flag, value]
    words += [flag for flag, is_set in (("--hydra-help", options.hydra_help), ("--resolve", options.resolve)) if is_set]
    sys.argv[1:] = words
    with own_hydra_state():
        hydra.main(str(root.parent), root.name, version_base="1.3")(lambda config: None)()
