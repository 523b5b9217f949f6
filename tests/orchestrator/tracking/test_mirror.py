"""What one pass writes into a real SQLite store."""

import json
import shutil
from pathlib import Path
from typing import Any

import pytest
import yaml

from orchestrator.runs.files import append_lines, drop_lines_from
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.tracking.sources import is_behind, project_roots
from orchestrator.tracking.sync import mirror_once
from orchestrator.tracking.views import saved_view
from tests.orchestrator.tracking.folders import add_steps, make_run, make_study
from tests.orchestrator.tracking.probes import all_runs, artifacts, client, curve, mirror, mlflow_run

THREE_STEPS = [(1, 0.125), (2, 0.25), (3, 0.375)]


class Killed(BaseException):
    """Like SIGKILL, it lets no more of the pass run."""


def kill_after(monkeypatch: pytest.MonkeyPatch, root: Path, method: str, argument: str) -> None:
    """A pass that ends as soon as the store has carried out a call of `method` with this argument."""
    kind = type(client())
    real = getattr(kind, method)

    def call(*arguments: Any, **options: Any) -> Any:
        result = real(*arguments, **options)
        if argument in options:
            raise Killed
        return result

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(kind, method, call)
        mirror_once([root])


def test_a_run_arrives_with_its_name_settings_curves_and_artifacts(outputs: Path) -> None:
    overrides = ["model=tiny", "optim.lr=1e-6", "run_dir=outputs/a"]
    folder = make_run(outputs / "a", overrides=overrides, config={"data": {"prompt": "${HOME}"}})
    (folder.path / "compare").mkdir()
    (folder.path / "compare/report.html").write_text("<h1>Report</h1>")
    mirror(outputs)

    run = mlflow_run(folder)
    assert (run.info.run_name, run.info.status) == ("grpo math tiny lr=1e-6", "FINISHED")
    assert {
        "algo": "grpo",
        "seed": "0",
        "optim.lr": "1e-06",
        "data.prompt": "${HOME}",
    }.items() <= run.data.params.items()
    assert curve(folder, "reward/mean") == THREE_STEPS
    assert curve(folder, "eval/pass_at_1") == [(0, 0.125)]
    files = artifacts(run)
    assert yaml.safe_load(files["config.yaml"]) == folder.config()
    assert files["report.html"] == "<h1>Report</h1>"
    assert json.loads(files["rollouts.json"])["data"][0] == [3, "1 + 1?", "answer 3", 1.0, True, "stop", "t"]
    assert [path.name for path in outputs.parent.iterdir()] == ["outputs"]  # No ./mlruns.
    assert not is_behind([outputs])


def test_a_resume_keeps_one_run_and_doubles_no_point(outputs: Path) -> None:
    folder = make_run(outputs / "a", steps=4, status=Status.STOPPED, overrides=["steps=4"])
    mirror(outputs)
    first = folder.record()["mlflow_run_id"]

    # Back to a checkpoint at step 2, whose line gains an evaluation.
    drop_lines_from(folder.metrics_file, 2)
    drop_lines_from(folder.rollouts_file, 3)
    append_lines(folder.metrics_file, [{"step": 2, "reward/mean": 0.25, "time/step": 9.0, "eval/pass_at_1": 0.5}])
    folder.write_config(folder.config() | {"steps": 6})
    with folder.hold():
        folder.set_status(Status.RUNNING)
        add_steps(folder, [3], seconds=9.0)
        mirror(outputs)
        assert mlflow_run(folder).info.status == "RUNNING"
        add_steps(folder, [4, 5, 6], seconds=9.0)
        folder.set_status(Status.FINISHED)
    mirror(outputs)

    (run,) = all_runs()
    assert run.info.run_id == first == folder.record()["mlflow_run_id"]
    assert curve(folder, "reward/mean") == [(step, step / 8) for step in range(1, 7)]
    assert curve(folder, "time/step") == [(1, 1.0), (2, 1.0), (3, 1.0), (4, 1.0), (5, 9.0), (6, 9.0)]
    assert curve(folder, "eval/pass_at_1") == [(0, 0.125), (2, 0.5)]
    assert run.info.run_name == "grpo math tiny steps=6"
    assert (run.info.status, run.data.params["steps"], run.data.tags["resumed.steps"]) == ("FINISHED", "4", "6")


@pytest.mark.parametrize(("method", "argument"), [("create_run", "tags"), ("log_batch", "metrics")])
def test_a_killed_mirror_leaves_one_run_and_no_doubled_point(
    outputs: Path, monkeypatch: pytest.MonkeyPatch, method: str, argument: str
) -> None:
    folder = make_run(outputs / "a")
    kill_after(monkeypatch, outputs, method, argument)
    drop_lines_from(folder.metrics_file, 2)
    add_steps(folder, [2, 3], seconds=9.0)  # Other times, so that MLflow would not see the points as the same.
    mirror(outputs)
    assert [run.info.run_id for run in all_runs()] == [folder.record()["mlflow_run_id"]]
    assert curve(folder, "reward/mean") == THREE_STEPS


def test_lost_progress_is_worked_out_from_the_store(outputs: Path) -> None:
    folder = make_run(outputs / "a")
    mirror(outputs)
    (folder.path / ".mlflow.json").write_text("{")
    drop_lines_from(folder.metrics_file, 3)
    add_steps(folder, [3, 4], seconds=9.0)
    mirror(outputs)
    assert len(all_runs()) == 1
    assert curve(folder, "reward/mean") == [*THREE_STEPS, (4, 0.5)]


def test_each_status_has_its_mlflow_status_and_its_reason(outputs: Path) -> None:
    for status in Status:
        make_run(outputs / status, steps=0).set_status(status, f"why {status}")
    make_run(outputs / "killed", steps=0, status=Status.RUNNING)
    with RunFolder(outputs / "running").hold():
        mirror(outputs)
    shown = {
        Path(run.data.tags["run_dir"]).name: (run.info.status, run.data.tags["status"], run.data.tags["reason"])
        for run in all_runs()
    }
    assert shown == {
        "queued": ("SCHEDULED", "queued", "why queued"),
        "running": ("RUNNING", "running", "why running"),
        "finished": ("FINISHED", "finished", "why finished"),
        "failed": ("FAILED", "failed", "why failed"),
        "stopped": ("KILLED", "stopped", "why stopped"),
        "cancelled": ("KILLED", "cancelled", "why cancelled"),
        "pruned": ("KILLED", "pruned", "why pruned"),
        "killed": ("KILLED", "stopped", "its process was killed"),
    }
    assert is_behind([outputs / "running"])  # Its lock is free now, though no file has changed.


def test_any_name_is_accepted_and_none_collide(outputs: Path) -> None:
    names = ["pass@1", "pass+1", "pass_1", "../a", "/a", "a//b", "a/", ".", "", "..x", "é\n(", "x" * 300, "x" * 301]
    values = {name: float(index) for index, name in enumerate(names)}
    many = {f"key{index}": index for index in range(120)}
    folder = make_run(outputs / "a", steps=0, config=values | many | {"long": "y" * 9000})
    append_lines(folder.metrics_file, [{"step": 1, **values, "text": "no number", "nan": float("nan")}])
    mirror(outputs)
    data = mlflow_run(folder).data
    metrics = {key: value for key, value in data.metrics.items() if key != "eval/pass_at_1"}
    assert sorted(metrics.values()) == list(values.values())
    assert metrics["pass_1"] == 2.0
    assert {key: float(data.params[key]) for key in metrics} == metrics
    assert data.params["key119"] == "119"


def test_a_study_is_a_parent_with_its_runs_below_and_swept_columns(outputs: Path) -> None:
    study = make_study(outputs / "search", status=Status.CANCELLED, reason="by the user")
    (study / "best.yaml").write_text("seed: 1\n")
    (study / "trials.csv").write_text("trial,value\n")
    tune = make_run(study / "trials/0", swept={"optim.lr": 3.14159e-6, "+algo/loss": "cispo"}, trial=0, phase="tune")
    final = make_run(study / "final/0/seed1", swept={"seed": 1}, trial=0, phase="final")
    mirror(tune.path)  # A job mirrors only its own run, and finds the study above it.
    mirror(outputs)

    (parent,) = (run for run in all_runs() if run.data.tags["kind"] == "study")
    assert (parent.info.run_name, parent.info.status, parent.data.tags["reason"]) == ("search", "KILLED", "by the user")
    assert artifacts(parent) == {"best.yaml": "seed: 1\n", "trials.csv": "trial,value\n"}
    children = [mlflow_run(tune), mlflow_run(final)]
    assert [run.data.tags["mlflow.parentRunId"] for run in children] == [parent.info.run_id] * 2
    assert [run.info.run_name for run in children] == ["trial 0 lr=3.14e-06 algo/loss=cispo", "final 0 seed=1"]
    assert children[0].data.params["algo/loss"] == "cispo"
    view = saved_view(client().get_experiment(parent.info.experiment_id).tags)
    assert view and "params.`algo/loss`" in view["selectedColumns"]
    assert not is_behind([outputs])


def test_a_deleted_store_is_rebuilt_also_with_runs_outside_outputs(outputs: Path, tmp_path: Path) -> None:
    folder = make_run(tmp_path / "scratch/a")
    mirror(folder.path)
    (outputs / "mlflow.db").unlink()
    assert is_behind(project_roots())
    mirror(*project_roots())
    assert curve(folder, "reward/mean") == THREE_STEPS
    assert "config.yaml" in artifacts(mlflow_run(folder))


@pytest.mark.parametrize(("deleted", "experiment"), [("run", "baton"), ("experiment", "baton-2")])
def test_what_was_deleted_stays_away_until_the_run_goes_on(outputs: Path, deleted: str, experiment: str) -> None:
    folder = make_run(outputs / "a", steps=2)
    mirror(outputs)
    getattr(client(), f"delete_{deleted}")(getattr(mlflow_run(folder).info, f"{deleted}_id"))
    mirror(outputs)
    assert all_runs() == []
    add_steps(folder, [3])
    mirror(outputs)
    (run,) = all_runs()
    assert client().get_experiment(run.info.experiment_id).name == experiment
    assert curve(folder, "reward/mean") == THREE_STEPS


def test_a_moved_folder_keeps_its_run_and_a_copy_gets_its_own(outputs: Path) -> None:
    folder = make_run(outputs / "a")
    mirror(outputs)
    first = folder.record()["mlflow_run_id"]
    client().update_run(first, name="my name")
    moved = RunFolder(folder.path.rename(outputs / "b"))
    mirror(outputs)
    copy = RunFolder(shutil.copytree(moved.path, outputs / "c"))
    mirror(outputs)
    assert moved.record()["mlflow_run_id"] == first != copy.record()["mlflow_run_id"]
    assert sorted(run.info.run_name for run in all_runs()) == ["grpo math tiny", "my name"]


def test_a_copied_project_has_its_own_artifacts(outputs: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    make_run(outputs / "a")
    mirror(outputs)
    copy = shutil.copytree(outputs, tmp_path / "laptop/outputs")
    monkeypatch.chdir(copy.parent)
    mirror(copy)
    shutil.rmtree(outputs)
    (run,) = all_runs()
    assert set(artifacts(run)) == {"config.yaml", "rollouts.json"}


def test_a_damaged_folder_is_named_and_holds_up_no_other(outputs: Path) -> None:
    (make_run(outputs / "a").path / "run.json").write_text("{")
    make_run(outputs / "b").metrics_file.write_text("{\n{}\n")
    good = make_run(outputs / "c")
    assert "a/run.json is damaged" in mirror_once([outputs])
    assert curve(good, "reward/mean") == THREE_STEPS


def test_no_secret_reaches_the_store(outputs: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HF_TOKEN", "hunter2-variable")
    monkeypatch.setenv("JUDGE", "hunter2-named")
    judge = {"api_key": "hunter2", "api_key_env": "JUDGE", "url": "http://me:hunter2-url@127.0.0.1/?key=hunter2"}
    overrides = ["+judge.api_key=hunter2", f"judge.url={judge['url']}"]
    folder = make_run(outputs / "a", config={"judge": judge, "model": {"eos_token": "</s>"}}, overrides=overrides)
    folder.set_status(Status.FAILED, "401 for hunter2-variable and hunter2-named")
    append_lines(folder.rollouts_file, [{"step": 4, "response": "I saw hunter2-variable"}])
    mirror(outputs)

    run = mlflow_run(folder)
    assert run.data.tags["reason"] == "401 for *** and ***"
    assert (run.data.params["judge.api_key_env"], run.data.params["model.eos_token"]) == ("JUDGE", "</s>")
    assert b"hunter2" not in (outputs / "mlflow.db").read_bytes()
    assert "hunter2" not in "".join(artifacts(run).values())
