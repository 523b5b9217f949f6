"""A mixture of experts in whole runs: its routes reach the update, and its metrics depend on no saving."""

import pytest

from components.models.runner import ModelRunner
from tests.gradients import update_gradients
from tests.runs import assert_resumes, train

SHORT = ("eval.every=0", "sampling.max_tokens=8", "data.problems=26", "data.validation_size=4", "data.test_size=0")
CASES = {
    "async": "rollout=async",
    "partial": "rollout=partial_rollout",
    "branches": "rollout=entropy_tree",
    "turns": "env=custom env._target_=tests.dialogues.Chatter episode.max_turns=3 episode.max_tokens=512",
}


@pytest.fixture
def replayed(monkeypatch):
    """For each sequence of the update, the share of the tokens that are read whose experts were given."""
    shares, forward = [], ModelRunner.forward

    def noting(runner, sequences, *arguments, replays=False, **named):
        if replays and runner.model.config.vocab_size > 256:  # Not the miniature.
            shares.extend(len(each.routes.array) / each.positions[-1] if each.routes else 0 for each in sequences)
        return forward(runner, sequences, *arguments, replays=replays, **named)

    monkeypatch.setattr(ModelRunner, "forward", noting)
    return shares


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=() if case == "async" else pytest.mark.slow) for case in CASES]
)
def test_every_token_is_replayed_and_the_run_resumes_exactly(project, saved_family, replayed, case, with_bfloat16):
    model = f"model.path={saved_family('qwen3_moe')}"
    run = train(project / "run", *SHORT, model, with_bfloat16, *CASES[case].split())
    assert len(replayed) > 40 and min(replayed) >= 1
    assert_resumes(run)


@pytest.mark.slow
def test_replay_can_be_turned_off(project, saved_family, replayed):
    run = train(project / "run", *SHORT, f"model.path={saved_family('qwen3_moe')}", "model.routing_replay=false")
    assert not replayed and run.metrics()[-1]["moe/max_load"] > 1


def test_the_metrics_depend_on_no_saving_and_no_micro_batch(saved_family):
    model = f"model.path={saved_family('qwen3_moe')}"
    found, expected = (
        update_gradients([model, *more])[1] for more in (["batch.max_tokens=60"], ["fast_path.enabled=false"])
    )
    for name in ("moe/balance_loss", "moe/max_load", "moe/unused_experts"):
        assert found[name] == pytest.approx(expected[name], rel=1e-4)
    assert expected["moe/balance_loss"] > 1
