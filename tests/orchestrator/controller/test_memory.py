from orchestrator.controller.update import Updater
from tests.runs import assert_same_run, train


def test_offload_changes_nothing(project):
    expected = train(project / "plain", "algo.beta=0.1")
    run = train(project / "offloaded", "algo.beta=0.1", "hardware.offload=true", "steps=2")
    assert_same_run(train(run.path, "algo.beta=0.1", "hardware.offload=true"), expected)


def test_the_first_step_adds_to_gradients_that_were_made_before_any_activation(project, monkeypatch):
    missing, update = [], Updater.take

    def noting(updater, *arguments):
        missing.append(sum(weight.grad is None for weight in updater.runtime.trainer.policy.trainable().values()))
        return update(updater, *arguments)

    monkeypatch.setattr(Updater, "take", noting)
    train(project / "run", "steps=1", "eval.every=0")
    assert missing == [0]
