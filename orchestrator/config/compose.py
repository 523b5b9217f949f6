"""Hydra composition: config groups and overrides in, plain resolved data out."""

import glob
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from components.errors import ConfigError
from orchestrator.config import catalogue
from orchestrator.config.differences import argument_default
from orchestrator.config.includes import as_includes, expanded
from orchestrator.config.model_path import follow_model_path
from orchestrator.config.overrides import for_hydra, key_of
from orchestrator.config.suggestions import suggestions
from orchestrator.config.targets import accepted_keys, locate
from orchestrator.config.variables import refuse_interpolated_secrets, refuse_secrets, refuse_typed_secrets
from orchestrator.runs.formats import RUN, read_record
from orchestrator.runs.migrations import is_complete, lacking_added_keys, upgraded

_PLAIN_PRESET = "grpo"
"""The default one. It sets no number of any slot."""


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


def compose(overrides: Sequence[str], config_dirs: Sequence[Path] = (), config_file: Path | None = None) -> Composed:
    """Compose Baton's config, or the user's `config_file`, such as a run's `config.yaml`, with the overrides."""
    for folder in config_dirs:
        if not folder.is_dir():
            raise ConfigError(f"--config-dir {folder} is not a folder.")
    refuse_typed_secrets(overrides)
    groups = catalogue.groups([*config_dirs, *([config_file.parent] if config_file else [])])
    if recipe := next((word for word in overrides if key_of(word).partition(".")[0] == "recipe"), None):
        raise ConfigError(f"{recipe} belongs to the command that starts a recipe, which has to name one: recipe=NAME.")
    stored = _read(config_file) if config_file else {}
    is_resolved = bool(config_file) and "defaults" not in stored
    suggested = [] if is_resolved else [word for word, _, taken in suggestions(overrides, groups) if taken]
    ready = [for_hydra(override, groups) for override in as_includes([*suggested, *overrides], groups)]
    typed = [key_of(override) for override in overrides]
    if "model.path" in typed and "model" not in typed and (not config_file or config_file.parent.name == "shipped"):
        ready.insert(0, "model=custom")  # The default model's learning rate would wreck a large one.
    try:
        if config_file and is_resolved:
            node, choices = _from_resolved(upgraded(stored), ready, config_dirs), _stored_choices(config_file)
            choices |= {key_of(word): word.partition("=")[2] for word in ready if key_of(word) in groups}
        else:
            node, choices = _with_clean_slots(ready, config_dirs, config_file)
        unresolved: Any = OmegaConf.to_container(node)
        refuse_interpolated_secrets(unresolved)
        config: Any = expanded(OmegaConf.to_container(node, resolve=True), config_dirs)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        if "Could not override 'env/tools'" in str(error):
            raise ConfigError("env/tools is for an environment that calls tools. Add env=tools.") from None
        cause = f" {error.__cause__}" if error.__cause__ else ""
        raise ConfigError(f"{error}{cause}".split("\nConfig search path")[0].split("\n    full_key")[0]) from None
    if catalogue.presets(config_dirs) != catalogue.shipped("conf"):
        config = upgraded(config)  # An earlier Baton may have frozen these presets.
    if (watched := dict(word.partition("=")[::2] for word in overrides).get("watch", "")) in groups["reward"]:
        choices["watch"] = watched
    replaced = (key.removesuffix("._target_").replace(".", "/") for key in typed if key.endswith("._target_"))
    choices |= {group: "custom" for group in replaced if group in choices}
    _drop_keys_of_replaced_targets(config, typed)
    for component, name in lacking_added_keys(config):
        component[name] = argument_default({"node._target_": component["_target_"]}, f"node.{name}")
    refuse_secrets(config)
    _make_paths_absolute(config)
    if "model.path" in typed and isinstance(config.get("model"), dict):
        follow_model_path(config["model"], typed)
    return Composed(config, choices, list(overrides), from_presets_alone=not config_dirs and not config_file)


def _from_groups(
    overrides: list[str], config_dirs: Sequence[Path], config_file: Path | None = None
) -> tuple[DictConfig, dict[str, str]]:
    root = config_file.resolve() if config_file else catalogue.presets(config_dirs) / "config.yaml"
    search = [f"file://{folder.resolve()}" for folder in (*config_dirs, catalogue.shipped("conf"))]
    search += [f"file://{folder}" for folder in [catalogue.user_dir()] if folder.is_dir()]
    # Hydra's logging configs are never used, and reading them is a tenth of the time to an answer.
    plumbing = [f"hydra.searchpath={json.dumps(search, ensure_ascii=False)}"]
    plumbing += ["~hydra/hydra_logging", "~hydra/job_logging"]
    with hydra.initialize_config_dir(str(root.parent), version_base="1.3"):
        node = hydra.compose(root.name, [*plumbing, *overrides], return_hydra_config=True)
    choices = {group: name for group, name in node.hydra.runtime.choices.items() if not group.startswith("hydra/")}
    with open_dict(node):
        del node["hydra"]
    typed = (override.partition("=") for override in overrides)
    chains = {
        key: value for key, _, value in typed if value.startswith("[") and not key.startswith(("+", "~", "hydra"))
    }
    return node, {group: name for group, name in (choices | chains).items() if name}


def _with_clean_slots(
    overrides: list[str], config_dirs: Sequence[Path], config_file: Path | None = None
) -> tuple[DictConfig, dict[str, str]]:
    """A preset's numbers are for its own choices: DAPO's clip of 0.28 must not become that of `algo/loss=gspo`."""
    node, choices = _from_groups(overrides, config_dirs, config_file)
    swapped = [key for key in map(key_of, overrides) if key.startswith("algo/")]
    if swapped and choices.get("algo", _PLAIN_PRESET) != _PLAIN_PRESET:
        _, own = _from_groups([word for word in overrides if key_of(word) not in swapped], config_dirs, config_file)
        of_slots = [word for word in overrides if key_of(word).replace(".", "/").startswith(tuple(swapped))]
        plain, _ = _from_groups(of_slots, config_dirs)
        for group in swapped:
            if choices.get(group) != own.get(group):
                slot = group.removeprefix("algo/")
                node.algo[slot] = plain.algo[slot]
    return node, choices


def _from_resolved(stored: dict[str, Any], overrides: list[str], config_dirs: Sequence[Path]) -> DictConfig:
    """The file's values over the defaults, and whatever the overrides name over both."""
    typed, _ = _with_clean_slots(overrides, config_dirs)
    node = OmegaConf.create(OmegaConf.to_container(typed))
    assert isinstance(node, DictConfig)
    for name, value in _escaped(stored).items():
        # A component replaces the default one whole, and a run's config takes nothing from today's presets.
        is_whole = is_complete(stored) or (isinstance(value, dict) and "_target_" in value)
        OmegaConf.update(node, name, value, merge=not is_whole)
    for override in overrides:
        key = key_of(override).replace("/", ".")
        parent, _, name = key.rpartition(".")
        if override.startswith("~"):
            OmegaConf.select(node, parent).pop(name, None)
        else:
            source: Any = OmegaConf.to_container(OmegaConf.select(typed, parent))
            OmegaConf.update(node, key, source.get(name), merge=False)
    return node


def _read(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise ConfigError(f"There is no config file {file}.")
    try:
        content = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise ConfigError(f"{file}: {error}") from None
    if not isinstance(content, dict):
        raise ConfigError(f"{file} is not a config: it should hold keys and values, as a run's config.yaml does.")
    return content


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


def _drop_keys_of_replaced_targets(config: dict[str, Any], typed: list[str]) -> None:
    """After `reward._target_=mine.score`, the preset's keys that the new target does not name are not meant for it."""
    for key in typed:
        *parents, name = key.split(".")
        node: Any = config
        for parent in parents:
            node = node.get(parent) if isinstance(node, dict) else None
        if name != "_target_" or not isinstance(node, dict) or name not in node:
            continue
        accepted = accepted_keys(locate(node[name], key))
        for sibling in [sibling for sibling in node if sibling not in accepted]:
            dotted = ".".join([*parents, sibling])
            if not any(word == dotted or word.startswith(f"{dotted}.") for word in typed):
                del node[sibling]


def _has_matches(pattern: Path) -> bool:
    return any(glob.iglob(str(pattern), recursive=True))  # noqa: PTH207 - Path.glob takes no absolute pattern


def _make_paths_absolute(node: dict[str, Any]) -> None:
    """So that the run resumes from any folder."""
    for name, value in node.items():
        if isinstance(value, dict):
            _make_paths_absolute(value)
        elif isinstance(value, str) and value and re.fullmatch(r"(\w+_)?(path|dir)|chat_template", str(name)):
            path = Path(value).expanduser()
            if name.endswith("dir") or (len(value) < 4096 and (path.exists() or _has_matches(path))):
                node[name] = str(path.absolute())
