import csv
import signal

import pytest

from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import RunFolder, Status
from tests.orchestrator.sweeps.projects import SMALL, STEERED, finish, starts, step, wait_for
from tests.runs import assert_same_run, command


def test_every_config_is_checked_before_any_run_starts(refused):
    message = refused("-m", *SMALL, "batch.samples=4,1", "seed=0,1")
    assert "With batch.samples=1 seed=0: batch.samples=1 gives nothing to learn from" in message
    assert "names a value twice" in refused("-m", *SMALL, "seed=0,0")
    assert "Add -m" in refused(*SMALL, "seed=0,1")
    assert "run_dir cannot be swept" in refused("-m", *SMALL, "run_dir=a,b")


@pytest.mark.integration
def test_a_grid_survives_a_killed_driver_and_a_crashing_run(user, monkeypatch):
    shared = (*STEERED, "steps=6", "checkpoint.every=0", "checkpoint.keep_best=false")
    grid = ("-m", *shared, "reward.fault=none,crash", "run_dir=grid", "hardware.parallel=1")
    sound, crashing = (RunFolder(user.path / "grid" / f"reward.fault-{fault}") for fault in ("none", "crash"))
    (user.path / "pause").write_text("0.3")
    driver = user.start(*grid)
    wait_for(lambda: step(sound) >= 1)
    (user.path / "pause").write_text("1000")
    assert "Another process is driving" in user.run("resume", "grid", code=1)
    driver.kill()
    wait_for(lambda: not user.processes(), seconds=30)
    assert Checkpoints(sound).steps() == [step(sound)]  # It saved as it left.
    assert "The grid is stopped: its driver was killed" in user.run("status", "grid")

    (user.path / "pause").unlink()
    user.run(*grid, code=1)
    assert (user.study("grid")["status"], user.study("grid")["reason"]) == ("failed", "1 of 2 runs failed")
    assert crashing.status() == (
        Status.FAILED,
        "Given up after 3 attempt(s) without progress. The last: its process was ended by SIGSEGV",
    )
    assert (starts(sound), starts(crashing)) == (2, 3)
    assert sound.record()["swept"] == {"reward.fault": "none"}
    assert "optim.lr: unset before, 0.1 now" in user.run("resume", "grid", "optim.lr=0.1", code=2)

    monkeypatch.chdir(user.path)
    monkeypatch.syspath_prepend(user.path)
    assert command(*shared, "reward.fault=none", "run_dir=plain") == 0
    assert_same_run(sound, RunFolder(user.path / "plain"))


@pytest.mark.slow
def test_cancel_stops_a_grid_and_resume_may_add_to_it(user):
    (user.path / "pause").write_text("1000")
    driver = user.start("-m", *STEERED, "steps=2", "seed=0,1", "run_dir=grid", "hardware.parallel=1")
    wait_for((user.path / "paused").exists)
    assert "grid is cancelled" in user.run("cancel", "grid")
    finish(driver, code=130)
    assert [run.status()[0] for run in user.runs("grid")] == [Status.CANCELLED] * 2
    assert not user.processes()

    (user.path / "pause").unlink()
    user.run("resume", "grid", "seed=7", "steps=3")
    found = [(run.config()["seed"], run.status()[0], step(run)) for run in user.runs("grid")]
    assert found == [(seed, Status.FINISHED, 3) for seed in (0, 1, 7)]


def test_ctrl_c_during_start_up_leaves_nothing_running(user):
    driver = user.start("-m", *SMALL, "seed=0,1", "run_dir=grid")
    wait_for(lambda: "started" in driver.log.read_text())
    driver.send_signal(signal.SIGINT)
    assert "resume grid" in finish(driver, code=130)
    assert [run.status()[0] for run in user.runs("grid")] == [Status.STOPPED] * 2
    assert not user.processes()


@pytest.mark.slow
def test_eval_takes_several_data_sets_without_the_flag(user):
    for name, size in (("a", 3), ("b", 5)):
        with (user.path / f"{name}.csv").open("w") as file:
            csv.writer(file).writerows([("prompt", "answer"), *((f"{name} {n}", n) for n in range(size))])
    settings = ("model=tiny", "data=file", "sampling.max_tokens=4", "reward=exact", "tracking.enabled=false")
    output = user.run("eval", *settings, "data.path=a.csv,b.csv", "run_dir=scores")
    assert "data.path=a.csv\n" in output
    assert [len(run.eval_file("all", 0).read_text().splitlines()) for run in user.runs("scores")] == [3, 5]
