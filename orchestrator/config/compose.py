"""Composes a config with Hydra: config groups and overrides in, plain resolved data out."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from components.errors import ConfigError
from orchestrator.config import catalogue
from orchestrator.config.config_file import read_plain_yaml
from orchestrator.config.differences import argument_default
from orchestrator.config.hydra_settings import GridSettings, apply_hydra_settings, grid_settings, refuse_hydra_groups
from orchestrator.config.hydra_state import own_hydra_state
from orchestrator.config.includes import expanded
from orchestrator.config.merging import Merged, merge
from orchestrator.config.model_path import follow_model_path
from orchestrator.config.overrides import key_of
from orchestrator.config.repository import Repository
from orchestrator.config.search_path import named_folders, user_folders, warn_of_unused_root_config
from orchestrator.config.shorthands import with_shorthands_written_out
from orchestrator.config.suggestions import Suggestion, is_first_release
from orchestrator.config.targets import accepted_keys, locate
from orchestrator.config.user_keys import USER_KEYS, with_user_keys_listed
from orchestrator.config.variables import refuse_interpolated_secrets, refuse_secrets, refuse_typed_secrets
from orchestrator.runs.formats import RUN, read_record
from orchestrator.runs.migrations import is_complete, lacking_added_keys, upgraded


@dataclass(frozen=True)
class Composed:
    config: dict[str, Any]
    choices: dict[str, str]
    """The choice in each config group."""
    overrides: list[str]
    """As they were typed."""
    from_presets_alone: bool = False
    """Whether no file of the user's went into it."""
    working_dir: Path = field(default_factory=Path.cwd)
    """The project's folder, which holds the user's own modules."""
    suggestions: Sequence[Suggestion] = ()
    """What the chosen presets suggested for other keys."""


def compose(
    overrides: Sequence[str],
    config_dirs: Sequence[Path] = (),
    config_file: Path | None = None,
    *,
    in_sweep: bool = False,
) -> Composed:
    """Composes Baton's config, or the user's `config_file`, such as a run's `config.yaml`, with the overrides.

    `in_sweep` is for a run of a grid, a study or a recipe. Its `config_dirs` are all the folders that were found when
    the sweep began, and its `hydra:` block may hold the settings of a sweep.
    """
    if recipe := next((word for word in overrides if key_of(word).partition(".")[0] == "recipe"), None):
        raise ConfigError(f"{recipe} belongs to the command that starts a recipe, which has to name one: recipe=NAME.")
    with _composing():
        repository, merged = _merged(overrides, config_dirs, config_file, in_sweep=in_sweep)
        unresolved: Any = OmegaConf.to_container(merged.node)
        refuse_interpolated_secrets(unresolved)
        apply_hydra_settings(merged, config_file, in_sweep=in_sweep)
        config: Any = OmegaConf.to_container(merged.node, resolve=True)
        del config["hydra"]
        config = expanded(with_shorthands_written_out(config), repository)
    if repository.presets != catalogue.shipped("conf"):
        config = upgraded(config)  # An earlier Baton may have frozen these presets.
    config = with_user_keys_listed(config, unresolved, overrides, merged.sections_in_files)
    typed = [key_of(override) for override in overrides]
    given = [key for key in (*merged.set_in_files, *typed) if key.partition(".")[0] not in config.get(USER_KEYS, ())]
    choices = dict(merged.choices)
    if (watched := dict(word.partition("=")[::2] for word in overrides).get("watch")) in repository.groups["reward"]:
        choices["watch"] = watched
    replaced = (key.removesuffix("._target_").replace(".", "/") for key in given if key.endswith("._target_"))
    choices |= {group: "custom" for group in replaced if group in choices}
    _drop_keys_of_replaced_targets(config, given)
    for component, name in lacking_added_keys(config):
        component[name] = argument_default({"node._target_": component["_target_"]}, f"node.{name}")
    refuse_secrets(config)
    _make_paths_absolute(config)
    if "model.path" in typed and isinstance(config.get("model"), dict):
        follow_model_path(config, given)
    from_presets_alone = not (config_dirs or config_file or repository.has_read_user_files())
    return Composed(config, choices, list(overrides), from_presets_alone, suggestions=merged.suggestions)


def compose_grid_settings(
    overrides: Sequence[str], config_dirs: Sequence[Path], config_file: Path | None, *, with_dir: bool = False
) -> GridSettings:
    """What the `hydra:` block says of a grid. Its folder may interpolate any key, so it is found only `with_dir`."""
    with _composing():
        _, merged = _merged(overrides, config_dirs, config_file, in_sweep=True)
        return grid_settings(merged, config_file, with_dir=with_dir)


@contextmanager
def _composing() -> Iterator[None]:
    """Hydra's and OmegaConf's errors become `ConfigError`s."""
    try:
        with own_hydra_state():
            yield
    except RecursionError:
        raise ConfigError(
            "A config includes itself, through its defaults list or `_from_`. A file that extends one of Baton's "
            "needs a name of its own, such as train.yaml for one that lists `config`."
        ) from None
    except (HydraException, OmegaConfBaseException) as error:
        if "Could not override 'env/tools'" in str(error):
            raise ConfigError("env/tools is for an environment that calls tools. Add env=tools.") from None
        if section := re.search(r"node `([\w.]+)` is not a container", str(error)):
            raise ConfigError(
                f"{section[1]} is a section, not a value. Set one of its keys; see `--cfg job`."
            ) from None
        refuse_hydra_groups(re.findall(r"Could not \w+ '(hydra/[\w/]+)", str(error)))
        cause = f" {error.__cause__}" if error.__cause__ else ""
        raise ConfigError(f"{error}{cause}".split("\nConfig search path")[0].split("\n    full_key")[0]) from None


def _merged(
    overrides: Sequence[str], config_dirs: Sequence[Path], config_file: Path | None, *, in_sweep: bool
) -> tuple[Repository, Merged]:
    for folder in config_dirs:
        if not folder.is_dir():
            raise ConfigError(f"--config-dir {folder} is not a folder.")
    refuse_typed_secrets(overrides)
    refuse_hydra_groups(list(map(key_of, overrides)))
    stored = read_plain_yaml(config_file) if config_file else {}
    if in_sweep:
        folders = [*config_dirs, *named_folders(overrides)]
    else:
        folders = user_folders(config_dirs, overrides, config_file)
        if not config_file:
            warn_of_unused_root_config()
    if config_file and "defaults" not in stored:
        repository = Repository(folders)
        merged = merge(repository, overrides, suggests=False, picks_model=False)
        return repository, _over_stored(merged, upgraded(stored), _stored_choices(config_file), repository)
    repository = Repository(folders, config_file)
    merged = merge(repository, overrides, picks_model=not config_file or config_file.parent.name == "shipped")
    if is_first_release(repository.groups):
        merged.node.pop("hydra", None)  # The work began without it, so it goes on without it.
    return repository, merged


def _over_stored(merged: Merged, stored: dict[str, Any], choices: dict[str, str], repository: Repository) -> Merged:
    """For a file without a defaults list: its values over the defaults, and what the command line names over both."""
    node: Any = OmegaConf.create(OmegaConf.to_container(merged.node))
    for name, value in stored.items():
        # A component replaces the default one whole, and a run's config takes nothing from today's presets.
        is_whole = is_complete(stored) or (isinstance(value, dict) and "_target_" in value)
        OmegaConf.update(node, name, value if name == "hydra" else _escaped(value), merge=not is_whole)
    for override in [*merged.chosen_in_files, *merged.set_in_files, *merged.overrides]:
        key = key_of(override)
        if key in merged.choices:
            choices = choices | {key: merged.choices[key]}
        if repository.group_exists(key) and not catalogue.is_component(key) and key not in merged.node:
            continue  # A group such as `experiment` has no section: its keys are among `set_in_files`.
        parent, _, name = key.replace("/", ".").rpartition(".")
        if override.startswith("~"):
            OmegaConf.select(node, parent).pop(name, None)
        elif OmegaConf.is_dict(section := OmegaConf.select(merged.node, parent)):
            source: Any = OmegaConf.to_container(section)
            OmegaConf.update(node, key.replace("/", "."), source.get(name), merge=False)
    return replace(merged, node=node, choices=choices)


def _stored_choices(config_file: Path) -> dict[str, str]:
    record = config_file.with_name(RUN)
    return dict(read_record(record).get("choices", {})) if record.is_file() else {}


def _escaped(value: Any) -> Any:
    """A resolved config is data: a `${…}` in it is the user's text."""
    if isinstance(value, dict):
        return {name: _escaped(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _drop_keys_of_replaced_targets(config: dict[str, Any], given: list[str]) -> None:
    """After `reward._target_=mine.score`, the preset's keys that the new target does not name are not meant for it."""
    for key in given:
        *parents, name = key.split(".")
        node: Any = config
        for parent in parents:
            node = node.get(parent) if isinstance(node, dict) else None
        if name != "_target_" or not isinstance(node, dict) or name not in node:
            continue
        accepted = accepted_keys(locate(node[name], key))
        for sibling in [sibling for sibling in node if sibling not in accepted]:
            dotted = ".".join([*parents, sibling])
            if not any(word == dotted or word.startswith(f"{dotted}.") for word in given):
                del node[sibling]


def _has_matches(pattern: Path) -> bool:
    return any(glob.iglob(str(pattern), recursive=True))  # noqa: PTH207 - Path.glob takes no absolute pattern


def _is_on_disk(path: Path) -> bool:
    return os.path.exists(path) or _has_matches(path)  # noqa: PTH110 - Path.exists raises for a name that is too long


def _make_paths_absolute(node: dict[str, Any]) -> None:
    """Changes the paths in place, so that the run can be resumed from any folder."""
    for name, value in node.items():
        if isinstance(value, dict):
            _make_paths_absolute(value)
        elif isinstance(value, str) and value and re.fullmatch(r"(\w+_)?(path|dir)|chat_template", str(name)):
            path = Path(value).expanduser()
            if name.endswith("dir") or (len(value) < 4096 and _is_on_disk(path)):
                node[name] = str(path.absolute())
