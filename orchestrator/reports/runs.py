"""Reads the data that a comparison needs from run and study folders."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from os.path import commonpath
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json

from components.errors import RunError
from components.statistics.aggregates import Array
from orchestrator.config.differences import align_arguments
from orchestrator.keys import flatten
from orchestrator.runs.contents import align_inputs
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import SET_PREFIX, RunFolder, Status
from orchestrator.runs.formats import NewerFormat, refuse_newer
from orchestrator.runs.moving import Move
from orchestrator.runs.secrets import without_secrets
from orchestrator.runs.study_folder import StudyFolder

TRAINED = "trained."
"""In the config of an `eval` folder, the prefix of the settings that its model was trained with."""

_CURVES = ("reward/mean", "train/accuracy", "policy/entropy", "length/mean", "tokens/useful_share")
_SCORES = ("eval/pass_at_1", "test/pass_at_1", "eval/reward", "eval/watch", "eval/kl", "eval/pair_accuracy")
_LOSSES = ("eval/loss",)
_COSTS = ("step", "tokens/total", "time/step")


@dataclass(frozen=True, eq=False)
class Study:
    """A grid's or a study's `study.json`."""

    name: str
    record: Mapping[str, Any]
    is_given: bool
    """Whether the user asked for the whole study, and not only for some of its runs."""


@dataclass(frozen=True, eq=False)
class Run:
    folder: RunFolder
    name: str
    """The run's path from the common parent of all runs, so that a report reveals no home folder."""
    record: Mapping[str, Any]
    status: Status
    reason: str
    config: dict[str, Any]
    """The flattened config, with dotted keys such as `optim.lr`."""
    columns: Mapping[str, Array]
    """For each metric, one value per line of `metrics.jsonl`, which is NaN where the line has none."""
    metric_names: frozenset[str]
    study: Study | None

    @property
    def seed(self) -> Any:
        return self.config.get(f"{TRAINED}seed", self.config.get("seed"))

    @property
    def is_evaluation(self) -> bool:
        return self.record.get("kind") == "eval"

    @property
    def is_tuning(self) -> bool:
        return self.record.get("phase") == "tune" and not (self.study and "adastop" in self.study.record)

    def curve(self, metric: str, against: str = "step") -> tuple[Array, Array]:
        """Returns x and y, each [point], for the lines with the metric.

        `against` is `step`, `tokens/total` or `time/total`.
        """
        x, y = self.columns[against], self.columns[metric]
        known = np.isfinite(x) & np.isfinite(y)
        return x[known], y[known]

    def last(self, metric: str) -> float | None:
        values = self.curve(metric)[1]
        return float(values[-1]) if len(values) else None

    def split(self, metric: str) -> str:
        """Returns the split that the metric was measured on. The `eval` command logs `eval/…` for any split."""
        fingerprints, parts = self.record.get("eval_fingerprints") or {}, metric.split("/")
        if len(parts) > 2 and SET_PREFIX + parts[1] in fingerprints:
            return SET_PREFIX + parts[1]
        if self.is_evaluation:
            stored = [*fingerprints, *(split for split, _ in self.folder.evals())]
            return next((split for split in stored if not split.startswith(SET_PREFIX)), "test")
        return "test" if metric.startswith("test/") else "validation"

    def eval_steps(self, split: str) -> list[int]:
        return [step for name, step in self.folder.evals() if name == split]

    def history(self) -> list[dict[str, Any]]:
        return _rows(self.folder.history_file)

    def problems(self, split: str, step: int) -> list[dict[str, Any]]:
        return _rows(self.folder.eval_file(split, step))


def read_runs(roots: Sequence[Path], metrics: Sequence[str]) -> tuple[list[Run], list[str]]:
    """Returns the runs at or below `roots`, and a warning for each unreadable one.

    `metrics` are read besides the usual.
    """
    folders: dict[Path, RunFolder] = {}
    for root in roots:
        if not (found := RunFolder.find(root)):
            problem = "holds no runs" if root.is_dir() else "is not a folder"
            raise RunError(f"{root} {problem}. Give the folder of a run, a grid or a study; `status` lists them.")
        folders |= {folder.path.resolve(): folder for folder in found}
    base = Path(commonpath([path.parent for path in folders]))

    @cache
    def study_at(path: Path) -> Study | None:
        if (study := StudyFolder(path)).exists():
            return Study(path.name, study.record(), any(path.is_relative_to(root.resolve()) for root in roots))
        return None if path == path.parent else study_at(path.parent)

    runs, unreadable = [], []
    for path, folder in folders.items():
        name, study = path.relative_to(base).as_posix(), study_at(path.parent)
        try:
            runs.append(_read_run(folder, name, study, metrics))
        except NewerFormat:
            raise
        except (RunError, OSError) as error:
            unreadable.append(f"{name} is left out: {str(error).replace(str(folder.path), name)}")
    if not runs:
        raise RunError(f"No run can be read. {unreadable[0]}")
    align_arguments([run.config for run in runs])
    align_inputs([(run.record, run.config) for run in runs])
    return runs, unreadable


def _read_run(folder: RunFolder, name: str, study: Study | None, metrics: Sequence[str]) -> Run:
    refuse_newer(folder.path)
    record = folder.record()
    status, reason = folder.status() if "status" in record else (Status.QUEUED, "")
    if status == Status.FINISHED:
        folder.require_last_metrics()
    lines = _rows(folder.metrics_file)
    names = frozenset().union(*lines)
    columns = {
        metric: _column(lines, metric) if metric in names else np.full(len(lines), math.nan)
        for metric in {*_CURVES, *_SCORES, *_LOSSES, *_COSTS, *metrics}
    }
    if "tokens/total" in names:
        columns["tokens/total"][columns["step"] == 0] = 0
    columns["time/total"] = np.nancumsum(columns["time/step"]) if "time/step" in names else columns["time/step"]
    config = _settings(folder)
    if record.get("kind") == "eval":
        if "working_dir" in record:  # The trained model may have been moved together with this evaluation.
            config["model.path"] = Move.found(folder.path, record, config).path(str(config.get("model.path")))
        _add_training(record, config)
    record, config = without_secrets(record, config)
    return Run(folder, name, record, status, reason, config, columns, names, study)


def _settings(folder: RunFolder, prefix: str = "") -> dict[str, Any]:
    """Returns the flattened config, without empty sections such as a `shaper` with no entries."""
    return {key: value for key, value in flatten(folder.config(), prefix) if value != {}}


def _add_training(record: dict[str, Any], config: dict[str, Any]) -> None:
    """Replaces an evaluated model's path by the settings that trained it, so that its seeds count as repeats."""
    model = Path(str(config.get("model.path")))
    origin = next((run for run in map(RunFolder, (model, *model.parents[:3])) if run.exists()), None)
    if origin is None or not model.is_absolute():
        return
    trained = origin.record()
    config |= _settings(origin, TRAINED)
    config["model.path"] = "model" if model == origin.path else model.relative_to(origin.path).as_posix()
    choices = {TRAINED + group: choice for group, choice in (trained.get("choices") or {}).items()}
    overrides = [TRAINED + key.lstrip("+~") for key in (*trained.get("overrides", ()), *(trained.get("swept") or {}))]
    record["choices"] = (record.get("choices") or {}) | choices
    record["overrides"] = [*record.get("overrides", ()), *overrides]


def _rows(file: Path) -> list[dict[str, Any]]:
    """Reads a JSON Lines file with a fast parser, and falls back to the standard one for what that refuses."""
    try:
        with file.open("rb") as lines:
            return [from_json(line) for line in lines if line.endswith(b"\n")]
    except (OSError, ValueError):
        return list(read_lines(file))


def _column(lines: Sequence[Mapping[str, Any]], metric: str) -> Array:
    values = [line.get(metric) for line in lines]
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError):
        return np.array([value if isinstance(value, int | float) else None for value in values], dtype=float)
