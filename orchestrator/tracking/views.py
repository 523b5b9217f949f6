"""The view that MLflow's runs table opens with: its columns and charts.

It is kept as one of MLflow's saved views, which is a tag of the experiment, so a remote server has it too.
"""

import json
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.tracking.connection import Connection

_VIEW = "baton"
_TAG = f"mlflow.sharedViewState.{_VIEW}"
_METRICS = ["eval/pass_at_1", "reward/mean"]
_PARAMS = ["algo", "reward", "model", "seed", "optim.lr"]
_MAX_OTHER_PARAMS = 12
_CHARTS = ["eval/pass_at_1", "reward/mean", "train/accuracy", "length/mean", "policy/entropy", "train/no_signal"]


def runs_link(site: str, experiment_id: str, *, is_remote: bool) -> str:
    """Returns the link to an experiment's runs. A remote server needs the saved view named in the link."""
    query = f"?viewStateShareKey={_VIEW}&workflowType=machine_learning" if is_remote else ""
    return f"{site}/#/experiments/{experiment_id}/runs{query}"


def saved_view(experiment_tags: Mapping[str, str]) -> dict[str, Any] | None:
    try:
        return dict(json.loads(json.loads(experiment_tags[_TAG])["state"]))
    except (KeyError, TypeError, ValueError):
        return None


def show_columns(connection: "Connection", experiment_id: str, params: Iterable[str]) -> None:
    """Creates the view if needed, and adds these parameters as columns, dropping the oldest if there are too many."""
    old = saved_view(connection.client.get_experiment(experiment_id).tags) or {}
    known = [column.split("`")[1] for column in old.get("selectedColumns", []) if column.startswith("params.`")]
    others = [name for name in dict.fromkeys([*known, *params]) if name not in _PARAMS]
    state = _state([*_PARAMS, *others[-_MAX_OTHER_PARAMS:]])
    if state != old:
        view = {"name": "Baton", "createdAt": int(time.time() * 1000), "state": json.dumps(state)}
        connection.client.set_experiment_tag(experiment_id, _TAG, json.dumps(view))


def _state(params: list[str]) -> dict[str, Any]:
    columns = {f"metrics.`{name}`": name for name in _METRICS} | {"tags.`status`": "status"}
    columns |= {f"params.`{name}`": name for name in params}
    widths = {column: max(80, 30 + 7 * len(name)) for column, name in columns.items()}
    leading = {"attributes.`Run Name`": 300, "runDateAndNestInfo": 150}
    chart = {"type": "LINE", "metricSectionId": "main", "useGlobalXaxisKey": True, "useGlobalLineSmoothing": True}
    return {
        "selectedColumns": list(columns),
        "columnOrder": [*leading, *columns, "duration"],
        "columnWidths": leading | widths,
        "runsHiddenMode": "FIRST_20_RUNS",
        "compareRunCharts": [chart | {"uuid": name, "metricKey": name, "xAxisKey": "step"} for name in _CHARTS],
        "compareRunSections": [{"uuid": "main", "name": "Overview", "display": True, "isReordered": True}],
        "isAccordionReordered": True,
    }
