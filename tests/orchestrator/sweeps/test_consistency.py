"""The runs of a study see the same data and the same reward, or they are not ranked together."""

import json
import shutil
import sys

import optuna
import pytest
import yaml

from components.errors import RunError
from orchestrator.processes.rank import work
from orchestrator.runs import attempts
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.sweeps import start
from orchestrator.sweeps.search import samplers
from orchestrator.sweeps.spec.command_line import grid_request
from orchestrator.sweeps.spec.study import TuningSpec
from tests.orchestrator.sweeps.projects import SMALL, finish, step, wait_for
from tests.orchestrator.test_identity import ON_FILE, OWN, files_of, fresh_command, write_project  # noqa: F401
from tests.runs import QUICK

TINY = (*(word for word in SMALL if not word.startswith("data")), *ON_FILE, *OWN, "steps=1", "eval.every=1")


@pytest.mark.slow
def test_a_study_refuses_other_data_and_code_and_never_ranks_across_a_change(project, fresh_command, capsys):  # noqa: F811
    write_project(first := project / "first", level=9)
    sweep = {"space": {"optim.lr": {"low": 1e-3, "high": 1e-2}}, "objective": "reward/mean", "final_seeds": 0}
    (first / "search.yaml").write_text(yaml.safe_dump(sweep | {"trials": 1}))
    assert fresh_command(first, "sweep=search.yaml", *TINY, "run_dir=study") == 0
    moved = first.rename(project / "moved")
    before, extend = files_of(moved / "study"), ("resume", "moved/study", "sweep.trials=2")

    with (moved / "tasks.csv").open("a") as file:
        file.write("one more,1\n")
    assert fresh_command(project, *extend, "--new-code") == 1
    assert "The data has changed" in capsys.readouterr().err
    write_project(moved, level=2)
    assert fresh_command(project, *extend) == 1
    assert "own_helper.py" in capsys.readouterr().err and files_of(moved / "study") == before

    (moved / "tasks.csv").rename(moved / "renamed.csv")
    assert fresh_command(project, *extend, "data.path=renamed.csv", "--new-code") == 0
    study = json.loads((moved / "study/study.json").read_text())
    assert [trial["values"] for trial in study["trials"]] == [[9], [2]]
    assert study["best"] == 1 and "not ranked" in study["trials"][0]["reason"]
    capsys.readouterr()
    assert fresh_command(project, "compare", "moved/study") == 0
    assert "different versions of your code" in capsys.readouterr().out


@pytest.mark.parametrize("edited", ["tasks.csv", "own_helper.py"])
def test_a_run_that_starts_after_an_edit_stops_its_grid(project, fresh_command, monkeypatch, edited):  # noqa: F811
    write_project(project)
    monkeypatch.setattr(start, "execute", lambda work: work.make_search({}) and 0)
    assert fresh_command(project, "-m", *TINY, "seed=0,1", "run_dir=grid") == 0
    with (project / edited).open("a") as file:
        file.write("2,2\n")
    run = RunFolder.find(project / "grid")[1]
    with pytest.raises(RunError, match=f"{edited} changed while"):
        work(run)
    assert attempts.needs_the_user(run.record()) and not run.has_results()


def test_a_grid_that_one_of_its_runs_refuses_is_left_as_it_was(project, fresh_command, monkeypatch, capsys):  # noqa: F811
    write_project(project)
    monkeypatch.setattr(start, "execute", lambda work: work.make_search({}) and 0)
    assert fresh_command(project, "-m", *TINY, "seed=0,1", "run_dir=grid") == 0
    first, second = RunFolder.find(project / "grid")
    assert work(first) == 0 and fresh_command(project, "resume", second.path, "steps=3") == 0
    before = files_of(project / "grid")
    assert fresh_command(project, "resume", "grid", "steps=2") == 2
    assert "is at step 3 already" in capsys.readouterr().err and files_of(project / "grid") == before


@pytest.mark.slow
def test_a_recipe_that_is_moved_in_the_middle_of_a_stage_goes_on(user):
    write_project(user.path)
    stages = {"first": {"steps": 1}, "second": {"model.path": "@first", "steps": 40, "checkpoint.every": 1}}
    (user.path / "chain.yaml").write_text(yaml.safe_dump({"stages": stages}))
    words = [word for word in TINY if word != "steps=1"]
    driver = user.start("recipe=chain.yaml", *words, "model.lora.rank=2", "run_dir=chain")
    wait_for(lambda: [run for run in user.runs("chain")[1:] if step(run) >= 2])
    driver.terminate()
    finish(driver, 130)
    names = [run.path.name for run in user.runs("chain")]
    old, user.path = user.path, shutil.copytree(user.path, user.path.with_name("moved"), copy_function=shutil.copy)
    shutil.rmtree(old)
    user.run("resume", "chain")
    assert [(run.path.name, run.status()[0]) for run in user.runs("chain")] == [(n, Status.FINISHED) for n in names]
    assert [line["step"] for line in user.runs("chain")[1].metrics()] == list(range(41))


def test_the_default_pruner_spares_a_slow_starter_and_not_a_lasting_laggard():
    study = optuna.create_study(
        direction="maximize", pruner=samplers.pruner(TuningSpec(space={"x": [1]}, trials=1), 10, 90)
    )

    def pruned_at(curve):
        trial = study.ask()
        for number, value in enumerate(curve, start=1):
            trial.report(value, 10 * number)
            if trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                return 10 * number
        study.tell(trial, value)
        return None

    assert [pruned_at([0.5] * 9) for _ in range(4)] == [None] * 4
    assert (pruned_at([0.0, 0.1, *[0.9] * 7]), pruned_at([0.1] * 9)) == (None, 30)


def test_a_large_grid_prints_progress_before_it_has_checked_a_config(project, monkeypatch, capsys):
    request = grid_request("train", [*QUICK, "seed=range(0,200)"], [], None)
    monkeypatch.setattr(type(request), "compose", lambda *arguments: sys.exit(capsys.readouterr().err))
    with pytest.raises(SystemExit, match="Checking the runs' settings: 0 of 200"):
        start.checked_configs(request)
