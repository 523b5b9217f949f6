"""Studies of real trainers. Their reward is `level` plus at most 0.0006, so the right answers are known."""

import csv
import json

import optuna_dashboard
import pytest
import yaml
from optuna.storages.journal import JournalFileBackend, JournalStorage

from orchestrator.runs.attempts import device_hours
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import RunFolder, Status
from tests.orchestrator.sweeps.projects import STEERED, starts, step, tear_last_line, wait_for

LEVEL = {"reward.level": {"low": 0.0, "high": 10.0}}


def about(value):
    return pytest.approx(value, abs=1e-3)


@pytest.mark.slow
def test_a_study_prunes_records_failures_survives_its_driver_and_is_extended(user):
    sound = {"reward.fault": "none", "optim.lr": 0.001, "reward.wait": 0}
    first = [
        sound | {"reward.level": 5.0},
        sound | {"reward.level": 6.0},
        sound | {"reward.level": 1.0, "reward.wait": 0.5},  # Behind the median, and slow enough to be caught.
        sound | {"reward.level": 9.0, "optim.lr": 1e30},
        sound | {"reward.level": 9.0, "reward.fault": "crash"},
        sound | {"reward.level": 7.0},
        sound | {"reward.level": 8.0},
    ]
    space = LEVEL | {"reward.fault": ["none", "crash"], "optim.lr": [0.001, 1e30], "reward.wait": [0, 0.5]}
    pruner = {"name": "median", "n_startup_trials": 2}
    sweep = user.sweep(space=space, first=first, objective="eval/reward", pruner=pruner, trials=6, final_seeds=2)
    driver = user.start(sweep, *STEERED, "steps=8", "eval.every=2", "sweep.parallel=1", "run_dir=study")
    root = user.path / "study"
    wait_for(lambda: user.trials("study", "finished"))
    driver.kill()
    tear_last_line(root / "journal.log")
    output = user.run("resume", "study")

    study = user.study("study")
    assert [trial["state"] for trial in study["trials"]] == [*["finished"] * 2, "pruned", *["failed"] * 2, "finished"]
    assert [trial["params"] for trial in study["trials"]] == first[:6]
    assert [trial["values"] for trial in user.trials("study", "finished")] == [[about(5)], [about(6)], [about(7)]]
    reasons = [trial["reason"] for trial in study["trials"]]
    assert "at step 4, behind other trials" in reasons[2] and "NaN" in reasons[3] and "SIGSEGV" in reasons[4]
    assert starts(RunFolder(root / "trial_0000")) == 1
    pruned = RunFolder(root / "trial_0002")
    assert pruned.status()[0] == Status.PRUNED and 4 <= step(pruned) < 8 and not Checkpoints(pruned).steps()

    finals = [run for run in user.runs("study") if run.record()["phase"] == "final"]
    assert [(run.config()["seed"], run.config()["reward"]["level"]) for run in finals] == [(1000, 7), (1001, 7)]
    on_test = [run.metrics()[-1]["test/reward"] for run in finals]
    assert study["best"] == 5 and study["final"]["scores"]["test/reward"] == pytest.approx(sum(on_test) / 2)
    assert "test/reward 7" in output
    assert not list(root.glob("trial_*/evals/test_*"))
    assert next(iter(study["importances"]["eval/reward"])) == "reward.level"
    with (root / "trials.csv").open() as file:
        assert [row["reward.level"] for row in csv.DictReader(file)] == ["5.0", "6.0", "1.0", "9.0", "9.0", "7.0"]

    assert "sweep.objective: eval/reward before" in user.run("resume", "study", "sweep.objective=eval/length", code=2)
    user.run("resume", "study", "sweep.trials=7", "sweep.final_seeds=1")
    assert (user.study("study")["best"], user.study("study")["status"]) == (6, "finished")
    assert [run.record()["trial"] for run in user.runs("study") if run.record()["phase"] == "final"] == [6]
    assert yaml.safe_load(user.run("study/best.yaml", "--cfg", "job")) == RunFolder(root / "trial_0006").config()
    assert len(dashboard(root / "journal.log", "/api/studies/0")["trials"]) == 7


def dashboard(journal, path):
    app = optuna_dashboard.wsgi(JournalStorage(JournalFileBackend(str(journal))))
    request = {"REQUEST_METHOD": "GET", "PATH_INFO": path, "wsgi.errors": None}
    return json.loads(b"".join(app(request, lambda *answer: None)))


@pytest.mark.slow
def test_several_objectives_and_seeds_give_the_front_of_the_means(user):
    # Responses of the untrained model run to the limit, so that is their length.
    space = {"reward.level": [1, 2], "eval.max_tokens": [1, 3], "reward.extra": {"choices": [0, 5]}}
    space["reward.extra"]["when"] = {"eval.max_tokens": 3}
    objective = {"eval/reward": "maximize", "eval/length": "minimize"}
    sweep = user.sweep(space=space, objective=objective, sampler="grid", seeds=[3, 4], final_seeds=0)
    user.run(sweep, *STEERED, "steps=1", "run_dir=study")
    study = user.study("study")
    assert [trial["values"][0] for trial in study["trials"]] == [about(value) for value in (1, 1, 6, 2, 2, 7)]
    assert {3, 5} <= set(study["pareto"]) and not {0, 1} & set(study["pareto"]) and study["best"] == 5
    lengths = [run.metrics()[-1]["eval/length"] for run in user.runs("study/trial_0005")]
    assert [run.config()["seed"] for run in user.runs("study/trial_0005")] == [3, 4]
    assert study["trials"][5]["values"][1] == pytest.approx(sum(lengths) / 2)


@pytest.mark.slow
def test_a_budget_in_hours_ends_the_study_and_later_trials_ignore_edited_configs(user):
    preset = user.path / "conf" / "reward" / "steered.yaml"
    preset.parent.mkdir(parents=True)
    preset.write_text("_target_: trial_reward.Steered\nwait: 0.2\n")
    sweep = user.sweep(
        space=LEVEL, objective="eval/reward", sampler="nsga2", gpu_hours=0.001, parallel=1, final_seeds=0
    )
    driver = user.start(sweep, *STEERED[:-2], "reward=steered", "--config-dir=conf", "steps=1", "run_dir=study")
    wait_for(lambda: user.trials("study"))
    preset.write_text("_target_: trial_reward.Steered\nextra: 100\n")
    assert driver.wait(240) == 0
    hours = [device_hours(run) for run in user.runs("study")]
    assert sum(hours[:-1]) < 0.001 <= sum(hours)
    user.run("resume", "study", f"sweep.gpu_hours={sum(hours) + 1e-6}")
    trials = user.trials("study")
    assert len(trials) == len(hours) + 1 == len({trial["params"]["reward.level"] for trial in trials})
    assert [trial["values"] for trial in trials] == [[about(trial["params"]["reward.level"])] for trial in trials]


@pytest.mark.integration
def test_adaptive_seeds_stop_in_the_round_that_decides(user):
    # One round of 3 seeds has 20 labellings, so p is 0.1 at best. Two rounds have 400.
    settings = {"objective": {"eval/reward": "minimize"}, "seeds_per_round": 3, "max_rounds": 4}
    sweep = user.sweep(type="adastop", space={"reward.level": [1, 2]}, **settings)
    user.run(sweep, *STEERED, "steps=1", "run_dir=study")
    verdict = user.study("study")["adastop"]
    assert (verdict["winner"], verdict["rounds"]) == ("reward.level=1", 2)
    assert [run.config()["seed"] for run in user.runs("study")] == [*range(6)] * 2
    assert verdict["summary"] in user.run("resume", "study")
    assert set(map(starts, user.runs("study"))) == {1}
