"""The saved views that `ui` links to: which columns and charts MLflow's runs table opens with.

MLflow keeps a view as a tag of the experiment, so it works on a remote server too.
"""

import json
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.tracking.connection import Connection

_TAG = "mlflow.sharedViewState."
_RUNS, _STUDIES = "baton-runs", "baton-studies"
_METRICS = ["eval/pass_at_1", "reward/mean"]
_PARAMS = ["algo", "reward", "model", "seed", "optim.lr"]
_MOST_PARAMS = 16
_CHARTS = ["eval/pass_at_1", "reward/mean", "train/accuracy", "length/mean", "policy/entropy", "train/no_signal"]
_NAME_COLUMN = "attributes.`Run Name`"


def link(server: str, experiment_id: str) -> str:
    return f"{server}/#/experiments/{experiment_id}/runs?viewStateShareKey={_RUNS}"


def show_columns(connection: "Connection", experiment_id: str, params: Iterable[str]) -> None:
    """Make sure that the views exist and have these parameters among their columns."""
    tag = connection.client.get_experiment(experiment_id).tags.get(_TAG + _RUNS)
    known = _params_in(tag)
    wanted = list(dict.fromkeys([*_PARAMS, *known, *params]))
    del wanted[len(_PARAMS) : max(len(_PARAMS), len(wanted) - _MOST_PARAMS + len(_PARAMS))]  # The oldest make room.
    if tag and set(wanted) <= set(known):
        return
    # MLflow nests runs only where there is no filter, and leaves those that are folded away out of its charts.
    views = {_STUDIES: ("Runs by study", ""), _RUNS: ("All runs", "tags.kind = 'run'")}
    for key, (name, search) in views.items():
        view = {"name": name, "createdAt": int(time.time() * 1000), "state": json.dumps(_state(wanted, search))}
        connection.client.set_experiment_tag(experiment_id, _TAG + key, json.dumps(view))


def _params_in(tag: str | None) -> list[str]:
    try:
        columns = json.loads(json.loads(tag or "")["state"])["selectedColumns"]
    except (KeyError, TypeError, ValueError):
        return []
    return [column.split("`")[1] for column in columns if column.startswith("params.`")]


def _state(params: list[str], search: str) -> dict[str, Any]:
    columns = [
        *(f"metrics.`{name}`" for name in _METRICS),
        *(f"params.`{name}`" for name in params),
        "tags.`status`",
        "tags.`study`",
    ]
    charts = [
        {
            "uuid": name,
            "type": "LINE",
            "metricKey": name,
            "metricSectionId": "overview",
            "xAxisKey": "step",
            "scaleType": "linear",
            "lineSmoothness": 0,
            "useGlobalXaxisKey": True,
            "useGlobalLineSmoothing": True,
        }
        for name in _CHARTS
    ]
    return {
        "searchFilter": search,
        "selectedColumns": columns,
        "columnWidths": {_NAME_COLUMN: 340},
        "runsHiddenMode": "FIRST_20_RUNS",
        "compareRunCharts": charts,
        "compareRunSections": [{"uuid": "overview", "name": "Overview", "display": True, "isReordered": True}],
        "isAccordionReordered": True,
    }
