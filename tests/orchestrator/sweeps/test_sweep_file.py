import subprocess
import sys

import pytest
import yaml

from orchestrator.sweeps.spec.choose import spec_of
from orchestrator.sweeps.spec.command_line import ready_sweeps, study_request
from orchestrator.sweeps.spec.space import Space
from orchestrator.sweeps.start import checked_configs
from tests.orchestrator.sweeps.projects import ROOT

SOUND = {"base": {"model": "tiny", "data": "toy"}, "space": {"optim.lr": [0.1, 0.2]}, "trials": 2}
ADAPTIVE = {"type": "adastop", "trials": ...}


@pytest.mark.parametrize("name", ready_sweeps())
def test_every_ready_sweep_composes(name):
    assert len(checked_configs(study_request([f"sweep={name}"], [], None))) >= 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"trails": 3}, "no key sweep.trails. Did you mean sweep.trials?"),
        ({"trials": ...}, "has no budget"),
        ({"trials": 0}, "sweep.trials is 0"),
        ({"space": {}}, "sweep.space is empty"),
        ({"space": {"optim.lr": 0.1}}, "A fixed value goes into `base`"),
        ({"space": {"optim.lrr": [0.1, 0.2]}}, "Did you mean optim.lr?"),
        ({"space": {"optim.lr": {"low": 1, "high": 0.1}}}, "not below high"),
        ({"space": {"optim.lr": {"low": 0, "high": 0.1, "log": True}}}, "needs low above 0"),
        ({"space": {"optim.lr": {"low": 0, "high": 1, "step": 0.3}}}, "in steps of 0.3"),
        ({"space": {"optim.lr": {"min": 0, "max": 1}}}, "no key sweep.space.optim.lr.min"),
        ({"space": {"batch.samples": {"low": 1, "high": 8}}}, "With batch.samples=1: "),
        ({"space": {"algo": ["grpo", "rlo"]}}, "Did you mean rloo?"),
        ({"space": {"algo": ["grpo"], "algo.beta": {"choices": [1], "when": {"algo": "rloo"}}}}, "which it never is"),
        ({"space": {"algo.beta": {"choices": [1], "when": {"algo": "rloo"}}}}, "has to come before it"),
        ({"space": {"seed": [0, 1]}}, "cannot be searched"),
        ({"space": {"model": ["tiny", "smollm2-135m"]}}, "model is set, and also searched"),
        ({"sampler": "grid", "space": {"optim.lr": {"low": 0.1, "high": 0.2}}}, "Give it a step or a list"),
        ({"sampler": "bayes"}, "Choose from: grid, nsga2, random, tpe"),
        ({"pruner": {"name": "median", "n_warmup_step": 3}}, "Did you mean n_warmup_steps?"),
        ({"objective": "test/pass_at_1"}, "Use eval/pass_at_1"),
        ({"objective": "eval/pass_at_8"}, "Set eval.samples=8"),
        ({"objective": {"eval/length": "down"}}, "eval/length: minimize"),
        ({"objective": {"eval/length": "min", "eval/reward": "max"}, "pruner": "median"}, "Set pruner: none"),
        ({"base": {"eval.every": 0}}, "never measured"),
        ({"base": {"data": "toy", "data.test_size": 0}}, "sweep.final_seeds=0"),
        ({"seeds": [0, 1], "final_seeds": [1, 2]}, "has to be scored on others"),
        ({"first": [{"optim.lr": 0.3}]}, "outside the space"),
        (ADAPTIVE | {"seeds_per_round": 2, "max_rounds": 1}, "can never reach alpha"),
        (ADAPTIVE | {"base": {"reward": "random"}, "space": {"reward": ["_given_", "random"]}}, "Both the experiment"),
    ],
)
def test_a_faulty_sweep_is_refused_with_its_fix(project, refused, change, message):
    content = {key: value for key, value in (SOUND | change).items() if value is not ...}
    (project / "bad.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    assert message in refused("sweep=bad.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "is not a sweep"),
        (b"space:\n\toptim.lr: [1]", "line 2: found character '\\t'"),
        (b"trials: 1\ntrials: 2", "duplicate key trials"),
        (b"trials: 1\n# gr\xf6\xdfe", "line 2 is not UTF-8"),
    ],
)
def test_a_file_that_is_not_yaml_is_refused_with_its_line(project, refused, text, message):
    (project / "bad.yaml").write_bytes(text)
    assert message in refused("sweep=bad.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_command_line_wins_over_the_file(project, encoding):
    text = (
        "base:\r\n  steps: '5'\r\n  optim: {eps: 1e-6}\r\nspace:\r\n  optim:\r\n    lr: [1e-5, 1e-4]\r\ntrials: '9'\r\n"
    )
    (project / "mine.yaml").write_bytes(text.encode(encoding))
    request = study_request(["sweep=mine.yaml", "steps=7", "sweep.trials=3", "sweep.pruner.n_warmup_steps=2"], [], None)
    spec, config = spec_of(request), request.compose({}).config
    assert (config["steps"], config["optim"]["eps"], spec.trials) == (7, 1e-6, 3)
    assert study_request(["sweep=mine.yaml"], [], None).compose({}).config["steps"] == 5
    assert spec.points() == [{"optim.lr": 1e-5}, {"optim.lr": 1e-4}]
    assert spec.pruner_choice == ("median", {"n_warmup_steps": 2})


def test_a_conditional_key_is_set_only_where_it_applies():
    space = Space.read(
        {"algo": ["grpo", "rloo"], "x": {"low": 0.1, "high": 0.3, "step": 0.1, "when": {"algo": "rloo"}}}
    )
    assert space.grid() == [{"algo": "grpo"}, *({"algo": "rloo", "x": x} for x in (0.1, 0.2, 0.3))]
    assert space.edges() == [{"algo": "grpo"}, {"algo": "rloo", "x": 0.3}, {"algo": "rloo", "x": 0.1}]


def test_the_control_takes_none_of_the_experiments_reward_settings(user, monkeypatch):
    monkeypatch.chdir(user.path)
    monkeypatch.syspath_prepend(user.path)
    typed = ["sweep=random_control", "reward._target_=trial_reward.Steered", "reward.level=3", "steps=9"]
    request = study_request(typed, [], None)
    configs = checked_configs(request)
    assert list(spec_of(request).methods(configs)) == ["reward=trial_reward.Steered", "reward=random"]
    real, control = (composed.config for composed in configs.values())
    assert real["reward"] == {"_target_": "trial_reward.Steered", "level": 3}
    assert control["reward"] == {"_target_": "components.rewards.random.RandomReward", "probability": 0.5}
    assert real | {"reward": None} == control | {"reward": None}


@pytest.mark.parametrize(
    "words",
    [["--help"], ["list"], ["sweep=rehearsal", "--cfg", "job"], ["sweep=rehearsal", "hardware=slurm", "step=1"]],
)
def test_quick_answers_import_nothing_slow(tmp_path, words):
    command = [sys.executable, "-X", "importtime", str(ROOT / "run.py"), *words]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "hydra" in imported or "orchestrator.config.catalogue" in imported
    assert not imported & {"torch", "optuna", "submitit", "mlflow"}
