"""Whatever the user's code does, a run ends in a true status, with its work saved and the user's traceback shown."""

import os
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

import baton
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import RunFolder
from tests.runs import QUICK, RANDOM, assert_same_run, command, forks, train, wait_for

pytestmark = pytest.mark.usefixtures("project")
ROOT = str(Path(__file__).parents[3])
BASE = ("steps=4", "checkpoint.every=0", "eval.every=0", "guard.check_reward=0")
slow = pytest.mark.slow


def rewarded(how):
    return "reward._target_=tests.unruly.reward", f"reward.how='{how}'"


def launched(name, *overrides, typed=None):
    """A run in a process and a working folder of its own, with its output in `output.txt` there."""
    (folder := Path(name).absolute()).mkdir()
    process = forks.Process(target=_main, args=(folder, [*QUICK, *RANDOM, *BASE, "run_dir=run", *overrides], typed))
    process.start()
    return process, folder


def _main(folder, words, typed):
    os.chdir(folder)
    os.environ["PYTHONPATH"] = ROOT
    output = os.open("output.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    if typed:
        os.mkfifo("keys")
        sys.stdin = os.fdopen(os.open("keys", os.O_RDWR))
    baton.main(words)


def outcome(process, folder):
    """The exit code, the status, the steps with a line and with a checkpoint; the reason; and what was printed."""
    process.join(60)
    process.kill()
    run = RunFolder(folder / "run")
    status, reason = run.status()
    facts = process.exitcode, status, [line["step"] for line in run.metrics()], Checkpoints(run).positions()
    return facts, reason, (folder / "output.txt").read_text()


AFTER_STEP_2 = ([0, 1, 2], [(2, 0)])


def test_an_exit_or_a_stop_iteration_fails_the_run_and_it_resumes_once_mended():
    cases = {
        "SystemExit(0)": rewarded("exit"),
        "StopIteration": ("curriculum._target_=tests.unruly.RunsDry",),
    }
    started = {name: launched(f"case_{number}", *words) for number, (name, words) in enumerate(cases.items())}
    for name, (process, folder) in started.items():
        facts, reason, output = outcome(process, folder)
        assert facts == (1, "failed", *AFTER_STEP_2) and name in reason, output
        assert "tests/unruly.py" in output and "in misbehave" in output
    Path("mended").touch()
    assert command("resume", folder / "run") == 0
    assert_same_run(RunFolder(folder / "run"), train(Path("undisturbed"), *BASE, *cases[name]))


@pytest.mark.parametrize(
    "ways",
    [
        ("regex", "retry", "swallow once", "native sleep"),
        pytest.param(("retry twice over", "native spin", "thread"), marks=slow),
    ],
    ids=["common", "rare"],
)
@pytest.mark.integration
def test_a_reward_that_never_returns_fails_the_run_at_the_deadline(ways):
    for how, started in {how: launched(how, *rewarded(how), "guard.max_score_time=2") for how in ways}.items():
        facts, reason, output = outcome(*started)
        assert facts == (1, "failed", *AFTER_STEP_2) and "guard.max_score_time" in reason, (how, output)
        assert "tests/unruly.py" in output, how


@pytest.mark.parametrize(
    "cases",
    [
        [("retry", "signal"), ("retry", "cancel"), ("deaf", "cancel")],
        pytest.param([("regex", "cancel"), ("native spin", "signal"), ("native sleep", "cancel")], marks=slow),
    ],
    ids=["common", "rare"],
)
def test_such_a_reward_does_not_survive_a_signal_or_cancel(cases):
    started = {(how, by): launched(f"{how} {by}", *rewarded(how)) for how, by in cases}
    children = []
    for (_, by), (process, folder) in started.items():
        wait_for((folder / "began").exists)
        children += [each for each in psutil.Process(process.pid).children() if "watchdog" in str(each.cmdline())]
        if by == "signal":
            os.kill(process.pid, signal.SIGTERM)
        else:
            assert command("cancel", folder / "run") == 0
    for (how, by), each in started.items():
        facts, _, output = outcome(*each)
        assert facts == (130, "stopped" if by == "signal" else "cancelled", *AFTER_STEP_2), (how, by, output)
    assert len(children) == len(cases)
    wait_for(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in children), 10)


def test_a_breakpoint_outlasts_the_deadline_and_quitting_it_ends_the_run():
    words = (*rewarded("breakpoint"), "guard.max_score_time=2")
    started = {key: launched(key, *words, typed=True) for key in "cq"}
    for _, folder in started.values():
        wait_for((folder / "began").exists)
    time.sleep(3)
    for key, (_, folder) in started.items():
        (folder / "keys").write_text(f"p 6 * 7 * 101\n{key}\n")
    (went_on, _, output), (ended, reason, _) = (outcome(*each) for each in started.values())
    assert went_on[:2] == (0, "finished") and "4242" in output
    assert ended == (1, "failed", *AFTER_STEP_2) and "debugger" in reason


def test_a_signal_to_the_users_own_worker_does_not_stop_the_run():
    assert outcome(*launched("pool", *rewarded("pool")))[0][:2] == (0, "finished")


@pytest.mark.parametrize("strategy", ["fsdp", pytest.param("ddp", marks=slow)])
@pytest.mark.integration
def test_a_loss_that_fails_on_another_rank_between_two_updates_loses_neither(strategy):
    words = ["algo.regularisers.x._target_=tests.unruly.Loss", "algo.regularisers.x.how=exit", "batch.updates=2"]
    words += ["algo.regularisers.x.rank=1", "algo.regularisers.x.update=4", f"hardware={strategy}", "optim.eps=1e-3"]
    words += ["algo.beta=0.1", "algo/reference=moving_average"]
    process, folder = launched("two ranks", *words)
    facts, reason, output = outcome(process, folder)
    assert facts == (1, "failed", [0, 1], [(1, 1)]) and "SystemExit on rank 1" in reason, output
    assert "in misbehave" in output
    Path("mended").touch()
    assert command("resume", folder / "run", "hardware.devices=1") == 0
    expected = train(Path("undisturbed"), *BASE, *words, "hardware.devices=1").metrics()
    for line, other in zip(RunFolder(folder / "run").metrics()[1:], expected[1:], strict=True):
        for name in ("optim/grad_norm", "policy/kl", "reward/mean", "tokens/total"):
            assert line[name] == pytest.approx(other[name], rel=1e-2, abs=1e-6), (line["step"], name)


@slow
def test_a_reward_that_hangs_on_another_rank_fails_the_run_at_the_deadline():
    words = ("reward._target_=tests.unruly.OnTheRanks", "guard.max_score_time=2", "hardware=fsdp")
    facts, reason, output = outcome(*launched("two ranks", *words))
    assert facts == (1, "failed", *AFTER_STEP_2) and "guard.max_score_time" in reason, output


@pytest.mark.slow
def test_a_grid_goes_on_with_a_run_whose_second_rank_was_killed(monkeypatch, capsys):
    monkeypatch.setenv("PYTHONPATH", ROOT)
    words = ["algo.regularisers.x._target_=tests.unruly.Loss", "algo.regularisers.x.how=kill"]
    assert (
        command("-m", *QUICK, *RANDOM, *BASE, *words, "algo.regularisers.x.rank=1", "hardware=ddp", "run_dir=grid") == 0
    )
    (run,) = RunFolder.find(Path("grid"))
    assert (run.status()[0], run.record()["attempts"]["starts"]) == ("finished", 2)
    assert "rank 1 was killed" in " ".join(capsys.readouterr().out.split())
    assert "Resuming after step 2" in run.log_file.read_text()
