import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load_file

from components.selection import Selection
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import RunFolder
from orchestrator.trainer import checkpoint
from tests.runs import QUICK, RANDOM, SHARD, assert_same_run, command, results, start, train, wait_for

pytestmark = pytest.mark.usefixtures("project")
OWN = "tests.own_components"
STATEFUL = (f"reward._target_={OWN}.Drifting", "algo.beta=0.1", "batch.updates=2", "optim.schedule=cosine")
HANGS = f"reward._target_={OWN}.hangs_on_request"


def last_step(run):
    return max((line["step"] for line in run.metrics()), default=-1)


@pytest.mark.parametrize(
    ("kills", "settings"),
    [
        pytest.param(8, (), marks=pytest.mark.slow),
        (4, ("model.lora.rank=4", "hardware.precision=auto")),
        pytest.param(60, ("hardware.precision=auto",), marks=pytest.mark.slow),
    ],
)
@pytest.mark.integration
def test_sigkill_at_random_moments_changes_nothing(tmp_path, kills, settings):
    overrides = (*STATEFUL, *settings, f"steps={5 * kills}", "eval.every=3")
    expected, run, rng = train(tmp_path / "undisturbed", *overrides), RunFolder(tmp_path / "killed"), random.Random(0)
    step_time = expected.metrics()[-1]["time/step"]
    killed = 0
    for target in sorted(rng.sample(range(5 * kills - 5), kills)):
        earlier = run.metrics_file.stat().st_mtime_ns if run.metrics_file.exists() else 0
        process = start(run.path, *overrides)
        wait_for(
            lambda earlier=earlier, target=target, process=process: (
                not process.is_alive() or (last_step(run) >= target and run.metrics_file.stat().st_mtime_ns > earlier)
            )
        )
        time.sleep(rng.random() ** 2 * 2 * step_time)
        process.kill()
        process.join()
        killed += process.exitcode == -signal.SIGKILL
    assert killed > kills / 2
    assert run.status() == ("stopped", "its process was killed")
    assert command("resume", run.path) == 0
    assert_same_run(run, expected)
    assert list(run.path.rglob("*.partial")) == []


@pytest.mark.parametrize("call", [7, 8, 9])
def test_a_stop_between_two_updates_saves_in_mid_step(tmp_path, call):
    """Each step calls the loss three times, so the signal comes in step 3, which ends only if it comes last."""
    overrides = (
        "batch.updates=3",
        "checkpoint.every=0",
        "eval.every=0",
        f"algo.regularisers.x._target_={OWN}.SignalsOnce",
    )
    expected = train(tmp_path / "undisturbed", *overrides)
    Path("signal_at").write_text(str(call))
    run = train(tmp_path / "stopped", *overrides, code=130)
    assert run.status() == ("stopped", "interrupted by SIGTERM")
    assert Checkpoints(run).positions() == [{7: (2, 1), 8: (2, 2), 9: (3, 0)}[call]]
    assert not run.model_dir.exists()
    assert_same_run(train(run.path, *overrides), expected)
    assert Checkpoints(run).positions()[-1] == (4, 0) and not any(each.updates for each in Checkpoints(run).positions())


def test_a_stop_during_the_last_evaluation_is_not_a_finish(tmp_path):
    signals = f"algo.regularisers.x._target_={OWN}.SignalsOnce"
    expected = train(tmp_path / "undisturbed", signals)
    Path("signal_at").write_text("4")
    run = train(tmp_path / "stopped", signals, code=130)
    assert (run.status()[0], Checkpoints(run).steps()[-1], run.evals()[-1]) == ("stopped", 4, ("validation", 2))
    assert_same_run(train(run.path, signals), expected)


@pytest.mark.parametrize(
    ("how", "status"), [(signal.SIGINT, "stopped"), (signal.SIGTERM, "stopped"), (None, "cancelled")]
)
def test_a_stop_does_not_wait_for_a_step_that_never_ends(tmp_path, capsys, how, status):
    run = RunFolder(tmp_path / "run")
    overrides = (HANGS, "steps=100000", "checkpoint.every=0", "eval.every=0")
    Path("hang").write_text("2")
    process = start(run.path, *overrides)
    wait_for(Path("hanging").exists)
    if how:
        os.kill(process.pid, how)
    else:
        train(run.path, *overrides, code=1)
        assert "Another process is training" in capsys.readouterr().err
        assert command("cancel", run.path) == 0
    process.join(120)
    assert (process.exitcode, run.status()[0]) == (130, status)
    assert Checkpoints(run).steps() == [last_step(run)] == [2]
    assert command("status", run.path) == 0
    assert f"{last_step(run)}/100000" in capsys.readouterr().out


def test_a_finished_run_is_left_alone_or_extended(tmp_path, capsys):
    run = train(tmp_path / "run")
    before = run.metrics_file.read_bytes()
    assert train(run.path).metrics_file.read_bytes() == before
    assert "nothing left to do" in capsys.readouterr().out
    moved = RunFolder(run.path.rename(tmp_path / "moved"))
    assert command("resume", moved.path, "steps=6") == 0
    assert_same_run(moved, train(tmp_path / "longer", "steps=6"))


def test_a_changed_config_is_refused_by_key(tmp_path, capsys):
    run = train(tmp_path / "run")
    before = (run.path / "config.yaml").read_bytes()
    train(run.path, "steps=6", "optim.lr=0.5", "seed=1", code=2)
    error = capsys.readouterr().err
    assert "optim.lr: 0.006 before, 0.5 now" in error
    assert "seed: 0 before, 1 now" in error
    assert command("resume", run.path, "steps=3") == 2
    assert ((run.path / "config.yaml").read_bytes(), run.status()[0]) == (before, "finished")
    train(run.path, "steps=6", "batch.max_tokens=9", "eval.every=1", "checkpoint.every=1", "hardware=auto")


def test_changed_data_is_refused_but_a_run_that_never_began_can_be_mended(tmp_path, capsys):
    data = ("data=file", "data.path=tasks.csv", "sampling.max_tokens=4")
    Path("tasks.csv").write_text("text,answer\n" + "".join(f"say {n},{n}\n" for n in range(20)))
    run = train(tmp_path / "run", *data, "data.prompt_column=txt", code=2)
    train(run.path, *data, "data.prompt_column=text")
    with Path("tasks.csv").open("a") as file:
        file.write("one more,1\n")
    assert command("resume", run.path, "steps=6") == 1
    assert "The data has changed" in capsys.readouterr().err
    assert (run.model_dir / "model.safetensors").exists()


def test_a_folder_with_the_users_files_is_not_taken_over(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "config.yaml").write_text("precious")
    train(tmp_path / "mine", code=2)
    assert [file.read_text() for file in (tmp_path / "mine").iterdir()] == ["precious"]


def test_a_newer_format_is_refused(tmp_path, capsys):
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 99}))
    assert command("resume", tmp_path) == 1
    assert "newer Baton" in capsys.readouterr().err


def test_retention_keeps_the_last_few_and_the_best_on_another_disk(tmp_path):
    settings = ("steps=9", "eval.every=1", "eval.problems=100", "checkpoint.every=1", "checkpoint.dir=scratch")
    run = train(tmp_path / "run", *settings)
    best = max(run.metrics()[1:], key=lambda line: line["eval/pass_at_1"])["step"]
    assert best < 8
    assert Checkpoints(run).steps() == [best, 8, 9]
    assert len(list(tmp_path.glob("scratch/*/step_*"))) == 3
    shutil.rmtree(tmp_path / "scratch")
    assert command("resume", run.path, "steps=10") == 1
    assert (last_step(run), (run.model_dir / "model.safetensors").exists()) == (9, True)


def _cut_short(file):
    os.truncate(file, 100)


def _zero_its_end(file):
    """As a copy leaves it that made room first, and was then interrupted."""
    file.write_bytes(file.read_bytes()[:-4096] + bytes(4096))


@pytest.mark.parametrize("tear", [_cut_short, _zero_its_end])
def test_a_torn_checkpoint_and_a_torn_line_cost_only_steps(tmp_path, capsys, tear):
    run, expected = train(tmp_path / "run"), train(tmp_path / "undisturbed", "steps=6")
    tear(Checkpoints(run).path(4) / SHARD)
    with run.metrics_file.open("a") as file:
        file.write('{"step": 5, "rew')
    assert_same_run(train(run.path, "steps=6"), expected)
    assert "step 4 is damaged" in capsys.readouterr().err


def test_a_failed_write_loses_no_earlier_checkpoint(tmp_path, capsys):
    settings = ("checkpoint.keep_last=1", "checkpoint.keep_best=false")
    run = train(tmp_path / "run", *settings, "steps=2")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, limits[1]))  # Room for the model, and not for AdamW's state.
    try:
        train(run.path, *settings, code=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "The earlier ones are whole" in capsys.readouterr().err
    assert [path.name for path in Checkpoints(run).root.iterdir()] == ["step_000002"]
    assert_same_run(train(run.path, *settings), train(tmp_path / "undisturbed", *settings))


def test_a_state_that_only_pickle_could_load_is_refused(tmp_path, capsys):
    run = train(tmp_path / "run", f"reward._target_={OWN}.Unsavable", code=1)
    assert "not safe to load" in capsys.readouterr().err
    assert Checkpoints(run).steps() == []


@pytest.mark.slow
def test_ranks_stop_together_die_with_their_parent_and_change_in_number(tmp_path):
    """One rank for 2 steps, two under FSDP2 until one of them is signalled, two under DDP until killed, one again."""
    overrides = (HANGS, "eval.every=0", "checkpoint.every=1", "optim.eps=1e-3")
    run = train(tmp_path / "run", *overrides, "steps=2")
    for strategy in ("fsdp", "ddp"):
        words = [*QUICK, *RANDOM, *overrides, f"run_dir={run.path}", "steps=100000", f"hardware={strategy}"]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
        Path("hang").write_text(str(last_step(run) + 2))
        parent = subprocess.Popen([sys.executable, "-c", "import baton; baton.main()", *words], env=environment)
        try:
            wait_for(lambda parent=parent: Path("hanging").exists() or parent.poll() is not None)
            children = psutil.Process(parent.pid).children(recursive=True)
            (rank_1,) = (child for child in children if '"rank": 1' in " ".join(child.cmdline()))
            if strategy == "fsdp":
                rank_1.terminate()
                assert parent.wait(120) == 130
                assert (run.status()[0], Checkpoints(run).steps()[-1]) == ("stopped", last_step(run))
        finally:
            parent.kill()
            parent.wait()
        wait_for(lambda children=children: not any(map(_is_alive, children)), 30)
        Path("hang").unlink()
        Path("hanging").unlink()
    steps = f"steps={last_step(run) + 1}"
    found, expected = results(train(run.path, *overrides, steps)), results(train(tmp_path / "alone", *overrides, steps))
    for line, other in zip(found, expected, strict=True):
        assert line == pytest.approx(other, rel=1e-3, abs=1e-5)


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_slow_checkpoint_holds_its_own_step_although_the_next_one_has_begun(tmp_path, monkeypatch):
    overrides = ("checkpoint.every=1", "checkpoint.keep_last=4", "eval.every=0")
    expected = train(tmp_path / "waiting", *overrides, "fast_path.background_saving=false")
    order, save_tensors, collect = [], checkpoint.save_tensors, Selection.collect

    def slowly(*arguments):
        time.sleep(0.5)
        order.append("saved")
        return save_tensors(*arguments)

    monkeypatch.setattr(checkpoint, "save_tensors", slowly)
    monkeypatch.setattr(Selection, "collect", lambda *arguments: order.append("sampling") or collect(*arguments))
    run = train(tmp_path / "beside", *overrides)
    assert order[:3] == ["sampling", "sampling", "saved"]
    for file in expected.path.glob("checkpoints/*/**/*.safetensors"):
        torch.testing.assert_close(
            load_file(run.path / file.relative_to(expected.path)), load_file(file), rtol=0, atol=0
        )
    assert Checkpoints(run).steps() == [1, 2, 3, 4]
