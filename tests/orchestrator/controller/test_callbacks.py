import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from lightning.pytorch.callbacks import LambdaCallback

from components.errors import ConfigError
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.controller.savable import load_safely
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import RunFolder, Status
from tests import own_callbacks
from tests.runs import QUICK, RANDOM, assert_same_run, command, start, train
from tests.test_docs import block

STOCK = "lightning.pytorch.callbacks"
FAULTY = "callbacks.faulty._target_=tests.own_callbacks.Faulty"
# No gain counts, so step 2 sets the best value and the evaluation at step 4 ends the run.
PLATEAU = ("callbacks=[early_stopping]", "callbacks.early_stopping.patience=1", "callbacks.early_stopping.min_delta=2")


def test_callbacks_see_each_step_and_evaluation_and_log_into_its_line_also_after_a_resume(project):
    own_callbacks.SEEN.clear()
    run = train(
        project / "run",
        *("steps=2", "optim.warmup=4", "eval.test=true", "callbacks.mine._target_=tests.own_callbacks.Witness"),
        *(f"callbacks.lr._target_={STOCK}.LearningRateMonitor", f"callbacks.timer._target_={STOCK}.Timer"),
        *(f"callbacks.stats._target_={STOCK}.DeviceStatsMonitor", f"callbacks.table._target_={STOCK}.ModelSummary"),
    )
    assert command("resume", run.path, "steps=3") == 0
    seen = own_callbacks.SEEN
    assert seen == [
        *(("start", 0, (2, 2, 2), 2), ("sanity", 0), ("step", 1, 0, 1), ("step", 2, 1, 2)),
        *(("validation", 2), ("test", 2, True)),
        *(("start", 2, (3, 3, 3), 2), ("step", 3, 2, 3), ("validation", 3), ("test", 3, True)),
    ]
    lines = run.metrics()
    assert [line.get("eval/problems") for line in lines] == [8, None, 8, 8]
    assert [line.get("mine/last") for line in lines] == [None, None, 2, 3]
    for line in lines[1:]:
        assert line["mine/reward"] == pytest.approx(line["reward/mean"])
        assert line["mine/norm"] > 0
        assert "DeviceStatsMonitor.on_train_batch_end/cpu_percent" in line
        assert line["lr-AdamW/pg1"] == pytest.approx(line["optim/lr"])
    assert len({line["optim/lr"] for line in lines[1:]}) == 3
    saved = load_safely(Checkpoints(run).path(3) / "state.pt")
    assert len(saved["completed"]["states"]["tasks"]["additions"]) == 1
    assert saved["extra"]["callbacks"]["Timer"]["time_elapsed"]["train"] > 0
    assert run.status() == (Status.FINISHED, "")
    plain = train(project / "plain", "steps=2", "optim.warmup=4", "eval.every=0")
    assert [line["optim/grad_norm"] for line in plain.metrics()[1:]] == [line["optim/grad_norm"] for line in lines[1:3]]


def test_the_guides_callback_logs_and_ends_its_run(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    Path("mine.py").write_text(block("callbacks.md", "python"))
    run = train(project / "run", *shlex.split(block("callbacks.md", "bash"))[2:], "eval.every=0")
    assert run.status() == (Status.FINISHED, "ended early at step 1 of 4 by Longest")
    assert run.metrics()[1]["mine/longest"] > 1
    del sys.modules["mine"]


def test_early_stopping_ends_a_run_as_finished_and_alike_after_failures(project, capsys):
    words = (*PLATEAU, FAULTY, "steps=8", "eval.test=true")
    whole = train(project / "whole", *words)
    status, reason = whole.status()
    assert status == Status.FINISHED
    assert reason.startswith("ended early at step 4 of 8 by EarlyStopping: Monitored metric eval/pass_at_1 did not")
    assert whole.evals() == [("test", 4), ("validation", 0), ("validation", 2), ("validation", 4)]
    assert (whole.model_dir / "model.safetensors").exists()
    said = capsys.readouterr().out
    assert reason in said
    assert "steps=16" in said
    assert command("status", whole.path) == 0
    assert "ended early at step 4 of 8" in capsys.readouterr().out

    # Each attempt ends after `EarlyStopping` or the counter has changed its state, and before that is due to be saved.
    Path("fault_validation_2").write_text("raise KeyboardInterrupt")
    Path("fault_start_3").write_text("raise KeyboardInterrupt")
    Path("fault_validation_4").write_text("sys.exit(0)")
    for code in (130, 130, 1, 0):
        broken = train(project / "broken", *words, code=code)
    assert_same_run(broken, whole)
    assert broken.status() == whole.status()

    assert command("resume", broken.path, "steps=5") == 0
    assert (broken.metrics()[-1]["step"], broken.status()) == (5, (Status.FINISHED, ""))
    capsys.readouterr()
    assert command("compare", whole.path, broken.path) == 0
    assert "A callback ended whole before the last step" in capsys.readouterr().err


def test_a_kill_just_before_an_early_end_does_not_make_the_run_train_on(project):
    Path("fault_end_3").write_text("trainer.should_stop = True")  # It will not ask again.
    run = train(project / "run", FAULTY, "steps=8")
    assert ("validation", 3) in run.evals()
    for lost in ("model", "checkpoints/step_000003"):
        shutil.rmtree(run.path / lost)
        if lost != "model":
            shutil.rmtree(run.model_dir)
        run.set_status(Status.RUNNING)
        assert command("resume", run.path) == 0
        assert run.status() == (Status.FINISHED, "ended early at step 3 of 8 by Faulty")
        assert run.metrics()[-1]["step"] == 3


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("next(iter([]))", "StopIteration"),
        ("pl_module.log('reward/mean', 1.0)", "reward/mean, which is one of Baton's own"),
        ("pl_module.log('mine/all', torch.ones(3))", "mine/all as a Tensor of shape (3,)"),
        *(
            pytest.param(code, reason, marks=pytest.mark.slow)
            for code, reason in [
                ("1 / 0", "ZeroDivisionError"),
                ("sys.exit(0)", "SystemExit(0)"),
                ("pl_module.log('eval/loss', 1.0)", "eval/loss, which is one of Baton's own"),
                ("pl_module.log('mine/text', 'a')", "mine/text as a str"),
                ("trainer.optimizers[0].param_groups[0]['lr'] = 1.0", "Set optim.lr"),
                ("trainer.save_checkpoint('mine.ckpt')", "Set checkpoint.every"),
                ("trainer.logger.experiment.add_text('a', 'b')", "Add logger=[NAME]"),
                ("self.calls = sys.stdout.write", "The state of callbacks.faulty cannot be saved"),
            ]
        ),
    ],
)
def test_a_callbacks_error_fails_the_run_with_the_step_saved(project, code, reason):
    Path("fault_end_1").write_text(code)
    with pytest.raises((Exception, SystemExit)) as raised:
        sys.exit(command(*QUICK, *RANDOM, "run_dir=run", "eval.every=0", FAULTY))
    if raised.type is SystemExit:
        assert raised.value.code == 1
    else:
        assert "own_callbacks.py" in [Path(entry.path).name for entry in raised.traceback]
    run = RunFolder(project / "run")
    assert run.status()[0] == Status.FAILED
    assert reason in run.status()[1]
    assert Checkpoints(run).steps() == [1]


@pytest.mark.slow
def test_a_stop_gets_out_of_a_callback_that_spins(project):
    Path("fault_end_1").write_text("os.kill(os.getpid(), signal.SIGTERM)\nwhile True: pass")
    process = start(project / "run", "eval.every=0", FAULTY)
    process.join(180)
    run = RunFolder(project / "run")
    assert (process.exitcode, run.status()[0], Checkpoints(run).steps()) == (130, Status.STOPPED, [1])


def test_a_misspelt_monitor_is_refused_before_step_1(project, capsys):
    run = train(project / "run", "callbacks=[early_stopping]", "callbacks.early_stopping.monitor=eval/pass@1", code=2)
    assert "Did you mean eval/pass_at_1" in capsys.readouterr().err
    assert not run.has_results()


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (f"callbacks.a._target_={STOCK}.ModelCheckpoint", "checkpoint.every"),
        (f"callbacks.a._target_={STOCK}.StochasticWeightAveraging", "keeps no average"),
        (f"callbacks.a._target_={STOCK}.GradientAccumulationScheduler", "batch.updates"),
        (f"callbacks.a._target_={STOCK}.TQDMProgressBar", "its own progress bar"),
        (f"callbacks.a._target_={STOCK}.Timer callbacks.a.interval=epoch", "one epoch"),
        (f"callbacks.a._target_={STOCK}.Timer callbacks.b._target_={STOCK}.Timer", "under one key"),
        ("callbacks.a._target_=tests.own_callbacks.BeforeTheOptimiser", "on_before_optimizer_step.*never be called"),
        ("callbacks.a._target_=tests.own_components.Drifting", "has to be a lightning.pytorch.Callback"),
        ("callbacks.early_stopping.patience=2", "has no _target_"),
        ("callbacks=[early_stopping] callbacks.early_stopping.mode=highest", "`mode` can be"),
        ("callbacks=[early_stopping] eval.every=0", "eval.every=0 turns those off"),
        ("callbacks=[early_stopping] callbacks.early_stopping.monitor=eval/loss", "monitor=eval/pass_at_1"),
        ("callbacks=[early_stopping] algo=sft eval.generate=false", "monitor=eval/loss"),
    ],
)
def test_what_cannot_work_is_refused_with_the_config(typed, message):
    with pytest.raises(ConfigError, match=message):
        check(compose(typed.split()).config).check_for("train")


def test_a_live_callback_is_checked_like_any_other():
    config, callback = compose([]).config, LambdaCallback(on_train_end=print)
    job = check(config | {"callbacks": {"mine": callback, "removed": None}})
    assert job.callbacks == {"mine": callback}
    with pytest.raises(ConfigError, match="an evaluation would call none"):
        job.check_for("eval")
    with pytest.raises(ConfigError, match="on_after_backward"):
        check(config | {"callbacks": {"mine": LambdaCallback(on_after_backward=print)}})


def test_a_config_without_callbacks_or_loggers_is_checked_without_lightning_or_torch():
    code = (
        "import sys; from orchestrator.config import compose, job\n"
        "job.check(compose.compose([]).config).check_for('train')\n"
        "print({'lightning', 'torch'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
