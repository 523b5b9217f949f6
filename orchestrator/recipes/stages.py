"""Turns a recipe's file and the command line into the overrides of each stage."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from components.errors import ConfigError, did_you_mean
from components.models.spec import TINY
from orchestrator.config import catalogue
from orchestrator.config.override_text import as_overrides
from orchestrator.config.overrides import key_of
from orchestrator.keys import flatten

STAGE = "stage"
"""In a point of a recipe, the key whose value is the stage's name."""
MAX_STAGES = 100
_INPUT = re.compile(r"@(?P<stage>\w+)(?P<rest>/.*)?")


@dataclass(frozen=True)
class Stage:
    name: str
    kind: Literal["train", "eval"]
    settings: Mapping[str, str]
    """The stage's overrides by key, except those in `inputs`."""
    inputs: Mapping[str, tuple[str, str]]
    """For each key that reads an earlier stage, that stage's name and the path within its folder."""

    def overrides(self, folders: Mapping[str, Path] | None = None) -> list[str]:
        """Returns all overrides. Without the earlier stages' `folders`, placeholders let the config be checked."""
        paths = {
            key: f"{folders[stage]}{rest}" if folders else placeholder(key)
            for key, (stage, rest) in self.inputs.items()
        }
        return [*self.settings.values(), *as_overrides(paths)]


def stages(recipe: Mapping[str, Any], typed: Sequence[str]) -> list[Stage]:
    """Returns the stages in order, given the overrides that were `typed` on the command line.

    The command line takes precedence over the file. Both `recipe.STAGE.KEY` and a reference to an earlier stage take
    precedence over a key that is set for all stages.
    """
    own = {
        key_of(override).removeprefix("recipe."): override
        for override in typed
        if key_of(override).startswith("recipe.")
    }
    shared = [override for override in typed if not key_of(override).startswith("recipe.")]
    for name, _, key in (each.partition(".") for each in own):
        if name not in recipe["stages"]:
            raise ConfigError(f"The recipe has no stage {name}. {did_you_mean(name, recipe['stages'])}")
        if not key:
            raise ConfigError(f"recipe.{name} is a stage. Set one of its keys, as in recipe.{name}.steps=10.")
    found: list[Stage] = []
    for name, written in recipe["stages"].items():
        values = dict(flatten(recipe.get("base") or {})) | dict(flatten(written))
        kind = values.pop("command", "train")
        if kind not in ("train", "eval"):
            raise ConfigError(f"The stage {name} has command: {kind}. It may be train or eval.")
        references = {key: value for key, value in values.items() if _is_input(key, value)}
        overrides = {
            key_of(override): override
            for override in as_overrides({k: v for k, v in values.items() if k not in references})
        }
        for override in sorted(shared, key=lambda override: "." in key_of(override)):
            _set(overrides, override)
        for key, override in own.items():
            if key.startswith(f"{name}."):
                key, override = key.removeprefix(f"{name}."), override.replace(f"recipe.{name}.", "", 1)
                references.pop(key, None)
                if _is_input(key, value := override.partition("=")[2]):
                    references[key] = value
                _set(overrides, override)
        inputs = {key: _input(value, name, found) for key, value in references.items()}
        if "data.path" in inputs:  # Data that is set for all stages is not meant for one that reads another's.
            of_stage = {*dict(flatten(written)), *(key.removeprefix(f"{name}.") for key in own)}
            overrides = {
                key: override
                for key, override in overrides.items()
                if not re.match(r"data\b", key) or (key in of_stage and override not in shared)
            }
            overrides = {"data": "data=file"} | overrides
        found.append(
            Stage(name, kind, {key: override for key, override in overrides.items() if key not in inputs}, inputs)
        )
    return found


def select_size(content: Mapping[str, Any], size: str, source: str) -> dict[str, Any]:
    """Checks a recipe's file and returns the requested size. `small` is a whole recipe and inherits nothing."""
    if size not in ("paper", "small"):
        raise ConfigError(f"recipe.size={size} is unknown. Choose paper or small.")
    _refuse_other_keys(content, ("base", "stages", "small"), source)
    if isinstance(content.get("small"), dict):
        _refuse_other_keys(content["small"], ("base", "stages"), f"`small` in {source}")
    form = content.get("small", content) if size == "small" else content
    listed = form.get("stages") if isinstance(form, dict) else None
    if not isinstance(listed, dict) or not listed or not all(isinstance(stage, dict) for stage in listed.values()):
        raise ConfigError(f"{source} needs `stages`: by name, the keys and values of each, as in `sft: {{algo: sft}}`.")
    if not isinstance(form.get("base") or {}, dict):
        raise ConfigError(f"In {source}, `base` should hold keys and values, such as `model: tiny`.")
    if len(listed) > MAX_STAGES:
        raise ConfigError(f"{source} has over {MAX_STAGES} stages. Split it into several recipes.")
    if bad := [name for name in listed if not re.fullmatch(r"[A-Za-z]\w{,59}", name) or name == "size"]:
        raise ConfigError(f"{source}: {bad[0]!r} cannot name a stage. Use up to 60 letters, digits and underscores.")
    return {"base": form.get("base") or {}, "stages": listed, "size": size if "small" in content else "only"}


def _refuse_other_keys(content: Mapping[str, Any], known: Sequence[str], source: str) -> None:
    if other := [key for key in content if key not in known]:
        raise ConfigError(f"{source} has the key {other[0]}. {did_you_mean(other[0], known)}")


def _set(overrides: dict[str, str], override: str) -> None:
    """Sets an override. A new choice of a config group drops the keys that the file set for the old choice."""
    key = key_of(override)
    if key in ("model", "data", "reward", "hardware") and overrides.get(key) != override:
        kept = ("model.lora", "model.quantize")
        for old in [old for old in overrides if old.startswith(f"{key}.") and not old.startswith(kept)]:
            del overrides[old]
    overrides[key] = override


def _is_input(key: str, value: Any) -> bool:
    return key.endswith("path") and isinstance(value, str) and value.startswith("@")


def _input(value: str, name: str, earlier: Sequence[Stage]) -> tuple[str, str]:
    found, names = _INPUT.fullmatch(value), [stage.name for stage in earlier]
    if not found or found["stage"] not in names:
        raise ConfigError(
            f"The stage {name} reads {value}, which is no earlier stage. {did_you_mean(value[1:], names)}"
        )
    return found["stage"], found["rest"] or ""


def placeholder(key: str) -> str:
    """Returns what stands for an earlier stage's output under this key, until that stage has run."""
    return str(catalogue.shipped("conf") / "config.yaml") if key.startswith(("data.", "curriculum.")) else TINY
