import pytest
import torch
from safetensors.torch import load_file

from components.engines.native.engine import NativeEngine
from orchestrator.runs.checkpoints import Checkpoints
from tests.runs import train

pytestmark = pytest.mark.usefixtures("project")
OWN = "tests.own_components"


def test_equal_rewards_are_explained_once(tmp_path, capsys):
    run = train(tmp_path / "run", f"reward._target_={OWN}.constant", "steps=5")
    assert capsys.readouterr().err.count("all samples of each prompt got the same reward (mean 0.2)") == 1
    assert {(line["optim/grad_norm"], line["train/no_signal"]) for line in run.metrics()[1:]} == {(0, 1)}


def test_equal_rewards_are_explained_also_under_a_kl_term(tmp_path, capsys):
    train(tmp_path / "run", f"reward._target_={OWN}.constant", "algo.beta=0.1", "optim.weight_decay=1")
    assert "got the same reward" in capsys.readouterr().err


def test_responses_that_are_always_cut_off_are_explained(tmp_path, capsys, saved_model):
    train(tmp_path / "run", f"model.path={saved_model('llama')}", "sampling.max_tokens=1")
    assert "every response was cut off at 1 tokens. Raise sampling.max_tokens" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("algo", "cause"),
    [("nsr", "has no baseline"), ("w_reinforce", "has no baseline"), ("stable_reinforce", "3 standard deviations")],
)
def test_a_method_that_cannot_learn_from_rare_successes_says_so(tmp_path, capsys, algo, cause):
    train(tmp_path / "rare", f"algo={algo}", "reward=exact", "batch.samples=16", "steps=3")
    said = " ".join(capsys.readouterr().err.split())
    assert cause in said and "Train with algo=grpo first" in said
    train(tmp_path / "half", f"algo={algo}", "steps=3")
    assert capsys.readouterr().err == ""


def test_a_healthy_run_gets_no_warning(tmp_path, capsys):
    train(tmp_path / "run")
    assert capsys.readouterr().err == ""


def test_stale_weights_stop_the_run(tmp_path, monkeypatch):
    load = NativeEngine.load_weights
    monkeypatch.setattr(NativeEngine, "load_weights", lambda self, weights, version: version or load(self, weights, 0))
    run = train(tmp_path / "run", "steps=20", code=1)
    assert run.status()[0] == "failed"
    assert "stale weights" in run.status()[1]


def test_one_nan_gradient_is_skipped(tmp_path):
    term = "algo.regularisers.nan"
    run = train(tmp_path / "run", f"{term}._target_={OWN}.NanFrom", f"{term}.first=2", f"{term}.last=2")
    assert [line["optim/skipped"] for line in run.metrics()[1:]] == [0, 1, 0, 0]
    assert all(weight.isfinite().all() for weight in load_file(run.model_dir / "model.safetensors").values())


def test_lasting_nan_gradients_stop_the_run_with_a_good_checkpoint(tmp_path):
    term = "algo.regularisers.nan"
    run = train(tmp_path / "run", f"{term}._target_={OWN}.NanFrom", f"{term}.first=3", "steps=9", code=1)
    assert "NaN or infinite" in run.status()[1]
    assert run.metrics()[-1]["step"] == 5
    before, last = (load_file(Checkpoints(run).path(step) / "model" / "model.safetensors") for step in (2, 4))
    torch.testing.assert_close(last, before, rtol=0, atol=0)


def test_episodes_that_cannot_be_scored_are_counted_and_are_not_zero(tmp_path, capsys):
    run = train(tmp_path / "run", f"reward._target_={OWN}.sometimes_broken", "steps=2", "guard.check_reward=0")
    assert "the judge is down" in capsys.readouterr().err
    for line in run.metrics()[1:]:
        assert line["score/errors"] > 0
        assert (line["reward/mean"], line["optim/grad_norm"]) == (1, 0)


def test_scoring_that_keeps_failing_stops_the_run(tmp_path):
    run = train(tmp_path / "run", f"reward._target_={OWN}.broken", "guard.check_reward=0", code=1)
    assert "could not be scored" in run.status()[1]
    assert "the judge is down" in run.status()[1]
    assert Checkpoints(run).steps() == [2, 3]


def test_out_of_memory_names_the_key(tmp_path, capsys):
    train(tmp_path / "run", f"algo.loss._target_={OWN}.Greedy", code=1)
    assert "Out of memory while updating. Lower batch.max_tokens" in capsys.readouterr().err
