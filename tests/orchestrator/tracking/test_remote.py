"""The mirror against a real tracking server."""

from pathlib import Path

import pytest

from orchestrator.commands import ui
from orchestrator.runs.files import drop_lines_from
from orchestrator.tracking.sync import mirror_once
from tests.orchestrator.tracking.folders import add_steps, make_run, make_study
from tests.orchestrator.tracking.probes import client, curve, mirror, mlflow_run


@pytest.mark.integration
def test_a_grid_goes_to_the_configured_server_and_resumes_there(
    project: Path, remote: str, closed_port: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{closed_port}")  # The config wins.
    grid = make_study(project / "outputs/grid", kind="grid")
    folder = make_run(grid / "0", swept={"algo": "dapo"}, config={"tracking": {"uri": remote, "experiment": "team"}})
    mirror(grid)
    drop_lines_from(folder.metrics_file, 2)
    add_steps(folder, [2, 3, 4], seconds=9.0)
    mirror(grid)

    run, store = mlflow_run(folder, remote), client(remote)
    assert (run.info.run_name, run.info.status) == ("algo=dapo", "FINISHED")
    assert store.get_experiment(run.info.experiment_id).name == "team"
    assert store.get_run(run.data.tags["mlflow.parentRunId"]).info.run_name == "grid"
    assert curve(folder, "time/step", remote) == [(1, 1.0), (2, 1.0), (3, 1.0), (4, 9.0)]
    assert [file.path for file in store.list_artifacts(run.info.run_id)] == ["config.yaml", "rollouts.json"]
    assert [path.name for path in (project / "outputs").iterdir()] == ["grid"]


def test_ui_catches_a_server_up_after_an_outage_and_points_at_it(
    project: Path, remote: str, closed_port: str, monkeypatch: pytest.MonkeyPatch, capfd: pytest.CaptureFixture[str]
) -> None:
    folder = make_run(project / "outputs/a")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{closed_port}")
    assert "cannot be reached" in mirror_once([folder.path])

    monkeypatch.setenv("MLFLOW_TRACKING_URI", remote)
    assert ui.main([]) == 0
    said, warned = capfd.readouterr()
    assert (warned, said.count("\n")) == ("", 3) and "serves the rollout page" in said
    assert f"The store is remote, at {remote}" in said
    assert f"Open {remote}/#/experiments/{mlflow_run(folder).info.experiment_id}/runs?viewStateShareKey=baton" in said
    assert curve(folder, "reward/mean") == [(1, 0.125), (2, 0.25), (3, 0.375)]
