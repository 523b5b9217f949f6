"""Writes a study's results to `study.json` and `trials.csv`, which can be read without Optuna."""

import csv
import dataclasses
import io
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from orchestrator.runs.files import write_atomically
from orchestrator.runs.study_folder import StudyFolder
from orchestrator.sweeps.consistency import MIXED
from orchestrator.sweeps.spec.objectives import Objective
from orchestrator.sweeps.spec.space import storable
from orchestrator.sweeps.spec.study import TuningSpec

_STATES = {TrialState.COMPLETE: "finished", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}
_MIN_TRIALS_FOR_IMPORTANCES = 3

Row = dict[str, Any]


def write_trials(folder: StudyFolder, trials: Sequence[FrozenTrial], tuning: TuningSpec) -> None:
    """Records all trials. With several objectives, the best is the Pareto-optimal trial that leads in the first."""
    rows, objectives = list(map(_row, trials)), tuning.objectives
    front = _pareto(_comparable(rows, _outdated(folder)), objectives)
    best = max(front, key=lambda row: objectives[0].sign * row["values"][0], default=None)
    folder.update(
        objectives=list(map(dataclasses.asdict, objectives)),
        trials=rows,
        pareto=[row["number"] for row in front] if len(objectives) > 1 else [],
        best=best["number"] if best else None,
    )
    text, keys = io.StringIO(), list(tuning.search_space.parameters)
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["trial", "state", *(objective.metric for objective in objectives), *keys, "gpu_hours", "reason"])
    for row in rows:
        values, params = row["values"] or [None] * len(objectives), map(row["params"].get, keys)
        table.writerow(map(_cell, [row["number"], row["state"], *values, *params, row["gpu_hours"], row["reason"]]))
    write_atomically(folder.path / "trials.csv", text.getvalue())


def _outdated(folder: StudyFolder) -> dict[str, int]:
    return dict(folder.record().get("outdated", {})) if folder.exists() else {}


def _comparable(rows: Sequence[Row], outdated: Mapping[str, int]) -> list[Row]:
    """Returns the finished trials that the latest reward code scored, and sets a `reason` on the other ones."""
    finished = [(outdated.get(str(row["number"]), math.inf), row) for row in rows if row["values"]]
    latest = max((version for version, _ in finished if version != MIXED), default=None)
    for version, row in finished:
        if version != latest:
            row["reason"] = "not ranked: the reward's code has changed since it began"
    return [row for version, row in finished if version == latest]


def write_importances(folder: StudyFolder, study: optuna.Study, tuning: TuningSpec) -> None:
    finished = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    outdated = _outdated(folder)
    if any(str(trial.number) in outdated for trial in finished):
        finished = []
    importances = {}
    for index, objective in enumerate(tuning.objectives):
        if len(finished) >= _MIN_TRIALS_FOR_IMPORTANCES and len({trial.values[index] for trial in finished}) > 1:
            importances[objective.metric] = _importances(study, index, objective)
    folder.update(importances=importances)


def _importances(study: optuna.Study, index: int, objective: Objective) -> dict[str, float]:
    """Returns each parameter's importance by PED-ANOVA, which expects a target for which lower is better."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        shares = optuna.importance.get_param_importances(study, target=lambda t: -objective.sign * t.values[index])
    return {key: float(share) for key, share in shares.items() if np.isfinite(share)}


def _row(trial: FrozenTrial) -> Row:
    return {
        "number": trial.number,
        "state": _STATES.get(trial.state, "running"),
        "values": trial.values if trial.state == TrialState.COMPLETE else None,
        "params": trial.user_attrs.get("point", {}),
        "reason": trial.user_attrs.get("reason", ""),
        "gpu_hours": trial.user_attrs.get("gpu_hours"),
    }


def _pareto(finished: Sequence[Row], objectives: Sequence[Objective]) -> list[Row]:
    """Returns the Pareto front: the trials that no other trial matches in every objective and beats in one."""
    if not finished:
        return []
    gains = np.array([row["values"] for row in finished]) * [objective.sign for objective in objectives]
    is_beaten = [((gains >= gain).all(axis=1) & (gains > gain).any(axis=1)).any() for gain in gains]
    return [row for row, beaten in zip(finished, is_beaten, strict=True) if not beaten]


def _cell(value: Any) -> Any:
    """Returns a CSV cell. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    value = storable(value)
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
