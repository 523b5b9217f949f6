"""The arguments of the commands that compose a config: overrides, and Hydra's own flags."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import yaml

from components.errors import ConfigError
from orchestrator.config import catalogue
from orchestrator.config.compose import Composed, compose
from orchestrator.config.overrides import key_of
from orchestrator.config.preparing import Kind
from orchestrator.console import command_line
from orchestrator.sweeps.spec.command_line import grid_request, ready_sweeps, recipe_request, study_request
from orchestrator.sweeps.spec.request import Request


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, **options: Any) -> None:
        super().__init__(command_line(*command.split()), description=description, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}. See `{self.prog} --help`.")


def add_config_dir(parser: Parser) -> None:
    parser.add_argument("-cd", "--config-dir", type=Path, action="append", default=[], help="your own config groups")


def add_config_arguments(parser: Parser) -> None:
    parser.add_argument("overrides", nargs="*", help="key=value or group=choice; a FILE.yaml to start from")
    parser.add_argument("-m", "--multirun", action="store_true", help="a grid: one run for each of key=a,b")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"], help="print the config instead of running")
    parser.add_argument("-p", "--package", help="with --cfg, print only this section")
    parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)  # It always is.
    add_config_dir(parser)
    parser.add_argument("-cp", "--config-path", type=Path, help="the folder of another root config")
    parser.add_argument("-cn", "--config-name", help="the name of another root config")
    parser.add_argument("-i", "--info", nargs="?", const="all", help="Hydra's account of the composition")
    parser.add_argument("--hydra-help", action="store_true", help="Hydra's own help")


def choices(config_dirs: Sequence[Path]) -> dict[str, dict[str, Path]]:
    """All that can be typed as `group=choice`, with each choice's file."""
    groups = catalogue.groups(config_dirs) | {"sweep": ready_sweeps(config_dirs)}
    return {group: files for group, files in groups.items() if group not in ("site", "sweeps")}


def overrides_and_file(options: argparse.Namespace) -> tuple[list[str], Path | None]:
    """The overrides proper, and the root config that was named, if one was."""
    files = [word for word in options.overrides if "=" not in word and word.endswith((".yaml", ".yml"))]
    if len(files) > 1:
        raise ConfigError(f"Give one config file to start from, not {len(files)}.")
    if files:
        return [word for word in options.overrides if word not in files], Path(files[0])
    if not (options.config_path or options.config_name):
        return options.overrides, None
    name = f"{(options.config_name or 'config').removesuffix('.yaml')}.yaml"
    places = [options.config_path] if options.config_path else [*options.config_dir, catalogue.shipped("conf")]
    return options.overrides, next((place / name for place in places if (place / name).exists()), places[0] / name)


def composed_from(options: argparse.Namespace, defaults: Sequence[str] = ()) -> Composed:
    """`defaults` are overrides that the user's own come after."""
    overrides, file = overrides_and_file(options)
    return compose([*defaults, *overrides], options.config_dir, file)


def request_from(
    options: argparse.Namespace, kind: Kind, defaults: Sequence[str] = (), *, is_grid: bool = False
) -> Request | None:
    """The study or the grid that was asked for, or None for one run. With `is_grid`, several values need no -m."""
    overrides, file = overrides_and_file(options)
    keys = [key_of(word) for word in overrides]
    if "recipe" in keys:
        if kind == "eval":
            raise ConfigError("A recipe names each stage's command itself. Leave `eval` out.")
        return recipe_request(overrides, options.config_dir, file)
    if "sweep" in keys:
        if kind == "eval":
            raise ConfigError("A study trains, and `eval` does not. List the values instead, as in data=a,b.")
        return study_request(overrides, options.config_dir, file)
    if stray := [key for key in keys if key.startswith("sweep.")]:
        raise ConfigError(f"{stray[0]} belongs to a study. Add sweep=NAME or sweep=FILE.yaml; see `list sweep`.")
    if not (options.multirun or is_grid):
        return None
    request = grid_request(kind, [*defaults, *overrides], options.config_dir, file)
    return request if options.multirun or request.axes else None


def print_config(config: dict[str, Any], package: str | None) -> None:
    shown: Any = config
    for name in package.split(".") if package and package != "_global_" else ():
        if not isinstance(shown, dict) or name not in shown:
            raise ConfigError(f"--package {package}: the config has no such section.")
        shown = shown[name]
    print(yaml.safe_dump(shown, sort_keys=False, allow_unicode=True), end="")


def asks_about_hydra(options: argparse.Namespace) -> bool:
    return bool(options.info or options.hydra_help or options.cfg in ("hydra", "all"))


def hand_to_hydra(arguments: list[str]) -> None:
    """For the flags that are about Hydra itself, and start nothing."""
    import hydra

    sys.argv[1:] = arguments
    hydra.main(str(catalogue.shipped("conf")), "config", version_base="1.3")(lambda config: None)()
