"""A run belongs to the store that it started with, whatever MLFLOW_TRACKING_URI names later."""

import shutil

import pytest

from orchestrator.commands import ui
from orchestrator.config.compose import compose
from orchestrator.config.preparing import prepare
from orchestrator.runs.files import append_lines
from orchestrator.runs.folder import RunFolder
from orchestrator.tracking.sources import Run
from orchestrator.tracking.sync import mirror_once
from tests.orchestrator.tracking.folders import add_steps, make_run
from tests.orchestrator.tracking.probes import all_runs, curve, mirror
from tests.runs import command


def begun(path):
    folder = RunFolder(path)
    prepare(folder, compose(["model=tiny", "data=toy"]))
    append_lines(folder.metrics_file, [{"step": 0}])
    add_steps(folder, [1])
    return folder


@pytest.mark.slow
def test_status_sends_no_earlier_run_to_a_new_server_until_it_is_adopted(outputs, remote, monkeypatch):
    never_mirrored = begun(outputs / "new")
    first_release = make_run(outputs / "old", working_dir=str(outputs.parent), kind="train")
    mirror(first_release.path)
    add_steps(first_release, [4])
    monkeypatch.setenv("MLFLOW_TRACKING_URI", remote)
    later = begun(outputs / "later")
    assert command("status") == 0
    mirror(outputs)
    assert [run.data.tags["run_dir"] for run in all_runs(remote)] == [str(later.path)]
    own = f"sqlite:///{outputs}/mlflow.db"
    assert (len(all_runs(own)), curve(first_release, "reward/mean", own)[-1]) == (2, (4, 0.5))

    assert ui.main(["--adopt", str(never_mirrored.path)]) == 0
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    add_steps(later, [2])
    mirror(outputs)
    assert (len(all_runs(remote)), len(all_runs(own)), curve(later, "reward/mean", remote)[-1]) == (2, 2, (2, 0.25))


@pytest.mark.parametrize(("login", "token"), [("me:hunter2-hunter2@", None), ("", "for-the-new-server")])
def test_no_login_is_stored_or_sent_to_another_server(outputs, closed_port, silent_port, monkeypatch, login, token):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://{login}{closed_port}")
    folder = begun(outputs / "a")
    assert Run(folder.path).store().uri == uri and "hunter2" not in (folder.path / "run.json").read_text()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{silent_port}")
    if token:
        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", token)
    assert "is left alone: it belongs to" in mirror_once([outputs])


def test_the_projects_own_store_is_found_from_anywhere_and_moves_with_it(outputs, tmp_path, monkeypatch):
    inside, beside = begun(outputs / "a"), begun(outputs.parent / "b")
    monkeypatch.chdir(tmp_path)
    assert {Run(folder.path).store().file for folder in (inside, beside)} == {outputs / "mlflow.db"}
    copy = shutil.copytree(outputs.parent, tmp_path / "copy")
    assert {Run(copy / name).store().file for name in ("outputs/a", "b")} == {copy / "outputs/mlflow.db"}
