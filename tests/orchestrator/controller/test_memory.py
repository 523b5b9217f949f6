from unittest import mock

from orchestrator.config.job import check
from orchestrator.controller import training_run
from orchestrator.controller.update import Updater
from orchestrator.runs.folder import RunFolder
from orchestrator.trainer.layout import ONE_PROCESS
from tests.gradients import config_of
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


def test_a_job_that_is_warned_too_late_for_its_checkpoint_says_so(tmp_path):
    folder, display = RunFolder(tmp_path), mock.Mock()
    job = check(config_of())
    for warning in (80, 79):  # One rank writes 20 GB in 40 s.
        with mock.patch.object(RunFolder, "record", return_value={"job_name": "a", "time_to_save": warning}):
            training_run._check_time_to_save(job, 20 * 10**9, ONE_PROCESS, folder, display)
    (said,) = display.warn.call_args_list
    assert "warned only 79 s" in said.args[0] and "hardware.time_to_save=200" in said.args[0]
