"""Runs that start from other runs, or from folders that change under them."""

import os
import shutil
import sys

import pytest

from orchestrator.config.compose import compose
from orchestrator.runs.checkpoints import Checkpoints
from tests.runs import assert_same_run, command, train

pytestmark = pytest.mark.usefixtures("project")
NEED_THEIR_START = ["model.lora.rank=4", "algo.beta=0.1"]


@pytest.mark.parametrize("setting", [*NEED_THEIR_START, "seed=0"])
@pytest.mark.slow
def test_a_run_outlives_the_run_that_it_started_from(tmp_path, setting):
    first = train(tmp_path / "first", "steps=2")
    start = f"model.path={Checkpoints(first).path(2)}"
    expected = train(tmp_path / "undisturbed", start, setting)
    run = train(tmp_path / "run", start, setting, "steps=2")
    shutil.rmtree(first.path)
    assert command("resume", run.path, "steps=4") == 0
    assert_same_run(run, expected)


@pytest.mark.parametrize("setting", NEED_THEIR_START)
def test_other_starting_weights_under_the_same_path_are_refused(tmp_path, capsys, setting):
    for seed in (1, 2):
        assert command("export", train(tmp_path / f"run{seed}", "steps=1", f"seed={seed}").path, f"model{seed}") == 0
    run = train(tmp_path / "run", "model.path=model1", setting, "steps=2")
    shutil.copy(tmp_path / "model2" / "model.safetensors", tmp_path / "model1")
    assert command("resume", run.path, "steps=4") == 1
    assert "does not hold the weights that this training started from" in capsys.readouterr().err
    assert command("export", run.path, "merged", "--merge") == (1 if "lora" in setting else 0)


def test_a_trained_model_is_prompted_as_it_was(tmp_path):
    run = train(tmp_path / "run", "steps=1", "model.system_prompt=Be brief", "model.chat_template=none")
    model = compose([f"model.path={run.model_dir}", "model.chat_template=auto"]).config["model"]
    assert (model["system_prompt"], model["chat_template"]) == ("Be brief", "auto")


def test_edits_to_the_result_harm_no_checkpoint_and_are_kept(tmp_path):
    run = train(tmp_path / "run", "steps=2")
    with (run.model_dir / "generation_config.json").open("w") as file:
        file.write("{}")
    assert_same_run(train(run.path), train(tmp_path / "undisturbed"))
    assert (run.path / "model_earlier_1" / "generation_config.json").read_text() == "{}"


def test_a_start_that_failed_can_be_given_another_disk(tmp_path):
    train(tmp_path / "run", "sampling.max_tokens=100000", code=2)
    assert Checkpoints(train(tmp_path / "run", "checkpoint.dir=scratch")).root.resolve().parent == tmp_path / "scratch"


def test_a_reader_that_has_gone_does_not_end_the_run(tmp_path, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as dead_pipe:
        monkeypatch.setattr(sys, "stdout", dead_pipe)
        assert train(tmp_path / "run").status()[0] == "finished"
