"""A recipe's file and the command line, as the overrides of each stage."""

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
"""The key of a point that names the stage."""
MOST_STAGES = 100
_INPUT = re.compile(r"@(?P<stage>\w+)(?P<rest>/.*)?")


@dataclass(frozen=True)
class Stage:
    name: str
    kind: Literal["train", "eval"]
    settings: Mapping[str, str]
    """By key, each override but those in `inputs`."""
    inputs: Mapping[str, tuple[str, str]]
    """By key, the earlier stage whose folder it points into, and the rest of the path."""

    def overrides(self, folders: Mapping[str, Path] | None = None) -> list[str]:
        """Without the earlier stages' folders, stand-ins take their place, so that the rest can be checked."""
        paths = {
            key: f"{folders[stage]}{rest}" if folders else _stand_in(key) for key, (stage, rest) in self.inputs.items()
        }
        return [*self.settings.values(), *as_overrides(paths)]


def stages(recipe: Mapping[str, Any], typed: Sequence[str]) -> list[Stage]:
    """The command line wins over the file, `recipe.STAGE.KEY` over a plain key, and an input over a plain key too."""
    own = {key_of(word).removeprefix("recipe."): word for word in typed if key_of(word).startswith("recipe.")}
    shared = [word for word in typed if not key_of(word).startswith("recipe.")]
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
        words = {key_of(word): word for word in as_overrides({k: v for k, v in values.items() if k not in references})}
        for word in sorted(shared, key=lambda word: "." in key_of(word)):
            _set(words, word)
        for key, word in own.items():
            if key.startswith(f"{name}."):
                key, word = key.removeprefix(f"{name}."), word.replace(f"recipe.{name}.", "", 1)
                references.pop(key, None)
                references |= {key: value} if _is_input(key, value := word.partition("=")[2]) else {}
                _set(words, word)
        inputs = {key: _input(value, name, found) for key, value in references.items()}
        if "data.path" in inputs:  # Data that is set for all stages is not meant for one that reads another's.
            of_stage = {*dict(flatten(written)), *(key.removeprefix(f"{name}.") for key in own)}
            words = {
                key: word
                for key, word in words.items()
                if not re.match(r"data\b", key) or (key in of_stage and word not in shared)
            }
            words = {"data": "data=file"} | words
        found.append(Stage(name, kind, {key: word for key, word in words.items() if key not in inputs}, inputs))
    return found


def sized(content: Mapping[str, Any], size: str, source: str) -> dict[str, Any]:
    """The form that is asked for, checked. `small` is laid out as the whole file is, and stands alone."""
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
    if len(listed) > MOST_STAGES:
        raise ConfigError(f"{source} has over {MOST_STAGES} stages. Split it into several recipes.")
    if bad := [name for name in listed if not re.fullmatch(r"[A-Za-z]\w{,59}", name) or name == "size"]:
        raise ConfigError(f"{source}: {bad[0]!r} cannot name a stage. Use up to 60 letters, digits and underscores.")
    return {"base": form.get("base") or {}, "stages": listed, "size": size if "small" in content else "only"}


def _refuse_other_keys(content: Mapping[str, Any], known: Sequence[str], source: str) -> None:
    if other := [key for key in content if key not in known]:
        raise ConfigError(f"{source} has the key {other[0]}. {did_you_mean(other[0], known)}")


def _set(words: dict[str, str], word: str) -> None:
    """A new choice of a group takes none of the keys that the file set for the old one."""
    key = key_of(word)
    if key in ("model", "data", "reward", "hardware") and words.get(key) != word:
        for old in [old for old in words if old.startswith(f"{key}.") and not old.startswith("model.lora")]:
            del words[old]
    words[key] = word


def _is_input(key: str, value: Any) -> bool:
    return key.endswith("path") and isinstance(value, str) and value.startswith("@")


def _input(value: str, name: str, earlier: Sequence[Stage]) -> tuple[str, str]:
    found, names = _INPUT.fullmatch(value), [stage.name for stage in earlier]
    if not found or found["stage"] not in names:
        raise ConfigError(
            f"The stage {name} reads {value}, which is no earlier stage. {did_you_mean(value[1:], names)}"
        )
    return found["stage"], found["rest"] or ""


def _stand_in(key: str) -> str:
    return str(catalogue.shipped("conf") / "config.yaml") if key.startswith(("data.", "curriculum.")) else TINY
