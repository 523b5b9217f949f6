"""The user's request, as `request.json` stores it. It holds enough to compose the config of any run of the sweep."""

import contextlib
import dataclasses
import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from components.errors import ConfigError
from orchestrator.config import catalogue
from orchestrator.config.compose import Composed, compose
from orchestrator.config.differences import describe, differences
from orchestrator.config.job import check
from orchestrator.config.override_text import as_overrides
from orchestrator.config.overrides import key_of
from orchestrator.config.preparing import EVAL_DEFAULTS, MAY_CHANGE, Kind
from orchestrator.config.variables import refuse_secrets, refuse_typed_secrets
from orchestrator.keys import flatten
from orchestrator.recipes.stages import STAGE, Stage, stages
from orchestrator.runs.checkpoints import appearing_whole, remove_whole
from orchestrator.runs.contents import is_path_key
from orchestrator.runs.formats import REQUEST, RUN, STUDY, read_record, write_record
from orchestrator.runs.moving import Move, is_folder_key
from orchestrator.runs.secrets import REDACTED, holds_secret, is_distinctive, secrets_in
from orchestrator.sweeps.spec.axes import Point, label

AS_GIVEN = "_given_"
"""A choice in a search space that keeps the value from the command line or the defaults."""

_SWEEP_MAY_CHANGE = ("sweep.trials", "sweep.gpu_hours", "sweep.parallel", "sweep.final_seeds")
_KEYS_THAT_CHANGE_SCORES = ("steps", "eval.every")


@dataclass(frozen=True)
class Request:
    kind: Kind
    name: str
    overrides: list[str]
    """The overrides that all runs share."""
    config_dirs: list[str]
    config_file: str | None
    working_dir: str
    axes: dict[str, list[Any]] = field(default_factory=dict)
    sweep: dict[str, Any] | None = None
    """The content of a study's file."""
    recipe: dict[str, Any] | None = None
    """The content of a recipe's file, in the size that was chosen."""

    @classmethod
    def read(cls, root: Path) -> "Request":
        return cls(**{key: value for key, value in read_record(root / REQUEST).items() if key != "format_version"})

    @classmethod
    def stored_in(cls, root: Path) -> "Request | None":
        return cls.read(root) if (root / REQUEST).is_file() or (root / STUDY).is_file() else None

    def write(self, root: Path) -> None:
        write_record(root / REQUEST, dataclasses.asdict(self))

    def stages(self, point: Point) -> list[Stage]:
        assert self.recipe
        return stages(self.recipe, [*self.overrides, *as_overrides({k: v for k, v in point.items() if k != STAGE})])

    def compose(self, point: Point, inputs: Mapping[str, Path] | None = None) -> Composed:
        """Returns the checked config of the run at `point`. `inputs` are the folders of a recipe's earlier stages."""
        shared, own, kind = self.overrides, as_overrides(point), self.kind
        if self.recipe:
            stage = next(stage for stage in self.stages(point) if stage.name == point[STAGE])
            shared = list(EVAL_DEFAULTS) if stage.kind == "eval" else []
            own, kind = stage.overrides(inputs), stage.kind
        for key, choices in (self.sweep or {}).get("space", {}).items():
            if key in point and AS_GIVEN in str(choices):  # A control must not inherit the experiment's settings.
                shared = _without(shared, key)
        file = Path(self.config_file) if self.config_file else None
        with contextlib.chdir(self.working_dir):
            try:
                composed = compose([*shared, *own], [*map(Path, self.config_dirs)], file, in_sweep=True)
                check(composed.config).check_for(kind)
            except ConfigError as error:
                raise ConfigError(f"With {label(point)}: {error}" if point else str(error)) from None
        return composed

    def moved(self, move: Move) -> "Request":
        """Returns this request with its paths updated for a project that has been moved."""

        def follow(word: str) -> str:
            key, _, value = word.partition("=")
            path = value.strip("\"'")
            if is_path_key(key_of(word)) or is_folder_key(key_of(word)):
                new = move.path(path, is_input=is_path_key(key_of(word)))
                return word if new == path else as_overrides({key: new})[0]
            return word

        return dataclasses.replace(
            self,
            overrides=list(map(follow, self.overrides)),
            config_dirs=list(map(move.path, self.config_dirs)),
            config_file=self.config_file and move.path(self.config_file),
            working_dir=str(move.project),
        )

    def refuse_secrets(self) -> None:
        """Refuses a secret anywhere in the request, since even values that no run uses are stored."""
        refuse_typed_secrets(self.overrides)
        refuse_secrets(self.axes)
        refuse_secrets(self._file_settings())

    def secrets(self) -> list[str]:
        """Returns the secrets in a request that Baton 0.1.0 stored."""
        return [secret for _, secret in secrets_in([self.overrides, self.axes, self._file_settings()])]

    def _file_settings(self) -> dict[str, Any]:
        """Returns the settings of the study's or recipe's file, under their keys on the command line."""
        recipe = self.recipe or {}
        return {"sweep": self.sweep, "recipe": recipe.get("stages"), **recipe.get("base", {})}

    def with_overrides(self, overrides: Sequence[str]) -> "Request":
        """Returns this request with more overrides. A new `hardware=` drops the settings of the old choice."""
        keys = set(map(key_of, overrides))
        choices = {word for word in (*self.overrides, *overrides) if key_of(word) == "hardware"}
        kept = _without(self.overrides, "hardware") if len(choices) > 1 else self.overrides
        words = [*(word for word in kept if key_of(word) not in keys), *overrides]
        return dataclasses.replace(self, overrides=words, recipe=self.recipe and _without_replaced(self.recipe, keys))

    def merged_with_stored(self, earlier: "Request", root: Path) -> "Request":
        """Returns the request for resuming a folder that `earlier` started, or refuses a changed setting.

        A grid may gain values, and a study may gain budget.
        """
        if self.recipe and earlier.recipe:  # A stage that has changed gets a folder of its own.
            return self
        free = [*MAY_CHANGE, "hardware", "run_dir", *_SWEEP_MAY_CHANGE]
        free = [key for key in free if not (self.sweep and key in _KEYS_THAT_CHANGE_SCORES)]
        # Input files are compared by content, and a secret in a config file can only be overridden.
        own = [key for key, value in self._settings().items() if is_path_key(key) or holds_secret(key, value)]
        free_now = [*free, "checkpoint.dir", *(key for key in own if not key.startswith(("sweep.", "whether ")))]
        if changed := describe(differences(earlier._settings(), self._settings(), free_now)):
            allowed = ", ".join(
                key for key in free if key not in ("run_dir", "hardware") and (self.sweep or "sweep" not in key)
            )
            raise ConfigError(
                "\n".join([f"{root} began with other settings:", *changed])
                + f"\nOnly these may change: {allowed}. Choose another run_dir."
            )
        axes = {key: old + [value for value in self.axes[key] if value not in old] for key, old in earlier.axes.items()}
        moved = earlier.moved(Move(Path(earlier.working_dir), Path(self.working_dir), None, root))
        return dataclasses.replace(moved, overrides=self.overrides, axes=axes, sweep=self.sweep)

    def freeze_configs(self, root: Path) -> None:
        """Copies the config files into the sweep's folder, so that editing them cannot change later runs."""
        copies = root / ".configs"
        if not (copies / "shipped").exists():  # Today's presets never replace those that the work began with.
            with appearing_whole(copies / "shipped") as draft:
                _copy_configs(catalogue.shipped("conf"), draft)
                shutil.rmtree(draft / "site", ignore_errors=True)  # The user must be able to correct a wrong account.
        for index, folder in enumerate(self.config_dirs):
            remove_whole(copies / str(index))
            with appearing_whole(copies / str(index)) as draft:
                _copy_configs(Path(folder), draft)
        if self.config_file:
            file = Path(self.config_file)
            remove_whole(copies / "root")
            with appearing_whole(copies / "root") as draft:
                _copy_configs(file.parent, draft)
                for name in {file.name, RUN}:  # A run's record tells which choices its config stands for.
                    if file.with_name(name).exists():
                        _copy_without_secrets(file.with_name(name), draft)

    def frozen(self, root: Path, *, own_files: bool = True) -> "Request":
        """Returns a request that reads the copied presets, and with `own_files` the user's copied files too."""
        copies, file = root / ".configs", self.config_file
        if not own_files and not (copies / "shipped").exists():  # They are about to be copied anew.
            return self
        folders = [str(copies / str(index)) if own_files else each for index, each in enumerate(self.config_dirs)]
        if file and own_files:
            file = str(copies / "root" / Path(file).name)
        file = file or str(copies / "shipped/config.yaml")
        return dataclasses.replace(self, config_dirs=[*folders, str(copies / "shipped")], config_file=file)

    def _settings(self) -> dict[str, Any]:
        typed = {key_of(word): word.partition("=")[2] for word in self.overrides}
        own = {"the command": self.kind, "the config file": self.config_file and Path(self.config_file).name}
        own |= {"recipe": self.name} if self.recipe else {}
        swept = {f"whether {key} is swept": "yes" for key in self.axes}
        return own | typed | swept | dict(flatten(self.sweep or {}, "sweep."))


def _without(overrides: Sequence[str], key: str) -> list[str]:
    return [word for word in overrides if key_of(word) != key and not key_of(word).startswith((f"{key}.", f"{key}/"))]


def _without_replaced(recipe: Mapping[str, Any], typed: Collection[str]) -> dict[str, Any]:
    """Returns a stored recipe without the secrets that the command line now overrides."""

    def kept(settings: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        flat = dict(flatten(settings))
        gone = [key for key in flat if (key in typed or prefix + key in typed) and any(secrets_in(flat[key], key))]
        return {key: value for key, value in flat.items() if key not in gone} if gone else dict(settings)

    stages = {name: kept(settings, f"recipe.{name}.") for name, settings in recipe["stages"].items()}
    return {**recipe, "base": kept(recipe["base"], ""), "stages": stages}


def _copy_without_secrets(file: Path, folder: Path) -> None:
    """Copies a config file with secrets redacted, since unused files and comments may contain some."""
    text = file.read_text(encoding="utf-8", errors="surrogateescape")
    if not file.is_relative_to(catalogue.shipped("conf")):
        found = {secret for _, secret in secrets_in(text)}.union(*map(_secrets_of_line, text.splitlines()))
        for secret in found:
            # A plain word may also be the value of another key, so it goes only from the lines that name it a secret.
            pattern = re.compile(rf"(?<!\w){re.escape(secret)}(?!\w)")
            lines = [
                pattern.sub(REDACTED, line) if is_distinctive(secret) or secret in _secrets_of_line(line) else line
                for line in text.splitlines(keepends=True)
            ]
            text = "".join(lines)
    (folder / file.name).write_text(text, encoding="utf-8", errors="surrogateescape")


def _secrets_of_line(line: str) -> set[str]:
    name, _, value = line.lstrip("#- ").partition(":")
    found = [*secrets_in(line), *secrets_in(value.partition(" #")[0].strip("\"', \r\n"), name.strip("\"'"))]
    return {secret for _, secret in found}


def _copy_configs(source: Path, target: Path) -> None:
    """Copies the YAML files below `source`, which may be a whole project, skipping runs and virtual environments."""
    target.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        if path.suffix == ".yaml" and path.is_file():
            _copy_without_secrets(path, target)
        elif path.is_dir() and not path.name.startswith(".") and not target.is_relative_to(path):
            is_other = any((path / name).exists() for name in (RUN, STUDY, "pyvenv.cfg"))
            if not is_other and any(path.glob("**/*.yaml")):
                _copy_configs(path, target / path.name)
