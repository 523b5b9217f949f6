"""Full and read-only disks, torn files, hangs, rivals and newer formats. `docs/faults.md` says what has to happen."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
import yaml

from components.errors import ConfigError, RunError
from orchestrator.config.compose import compose
from orchestrator.config.hardware import hardware_of
from orchestrator.config.preparing import prepare
from orchestrator.runs.checkpoints import Checkpoints, appearing_whole
from orchestrator.runs.files import CannotWrite, append_lines
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.study_folder import DriverFiles, StudyFolder
from orchestrator.sweeps import start
from orchestrator.sweeps.executors.local import LocalExecutor
from orchestrator.sweeps.search.journal import Journal
from orchestrator.sweeps.search.run_factory import RunFactory
from orchestrator.sweeps.spec.command_line import grid_request, recipe_request, study_request
from orchestrator.sweeps.spec.objectives import Objective
from orchestrator.tracking.sources import Study
from orchestrator.tracking.sync import mirror_once
from tests.orchestrator.cluster.clusters import SLURM, running_cluster
from tests.orchestrator.sweeps.conftest import user  # noqa: F401
from tests.orchestrator.sweeps.projects import STEERED, finish, starts, step, tear_last_line, wait_for
from tests.runs import QUICK, RANDOM, assert_same_run, command, train

pytestmark = pytest.mark.usefixtures("project")
SWEEP = {"space": {"optim.lr": {"low": 0.001, "high": 0.01}}, "trials": 2, "final_seeds": 0}
RECIPE = {"stages": {"first": {}, "second": {"model.path": "@first"}}}


class Disk:
    """A real file system of 64 MB."""

    def __init__(self, path):
        self.path = path

    def leave(self, free):
        with (self.path / "filler").open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(self.path).free - free)

    def make_room(self):
        (self.path / "filler").unlink()

    @contextmanager
    def read_only(self):
        subprocess.run(["mount", "-o", "remount,ro", self.path], check=True)
        yield
        subprocess.run(["mount", "-o", "remount,rw", self.path], check=True)


@pytest.fixture
def disk(tmp_path):
    (path := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", path], capture_output=True).returncode:
        pytest.skip("mounting a tmpfs needs root")
    yield Disk(path)
    subprocess.run(["umount", "--lazy", path], check=True)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train(tmp_path_factory.mktemp("finished") / "run")


def copy_of(run, path):
    return RunFolder(shutil.copytree(run.path, path))


def killed_copy_of(run, path):
    """As a SIGKILL leaves it just before its last checkpoint."""
    copy = copy_of(run, path)
    shutil.rmtree(Checkpoints(copy).path(4))
    shutil.rmtree(copy.model_dir)
    copy.set_status(Status.RUNNING)
    return copy


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def request_for(kind, *words):
    Path("search.yaml").write_text(yaml.safe_dump(SWEEP))
    Path("chain.yaml").write_text(yaml.safe_dump(RECIPE))
    if kind == "grid":
        return grid_request("train", [*QUICK, *RANDOM, *words, "seed=0,1"], [], None)
    if kind == "study":
        return study_request(["sweep=search.yaml", *QUICK, *RANDOM, *words], [], None)
    return recipe_request(["recipe=chain.yaml", *QUICK, *RANDOM, *words], [], None)


def laid_out(kind, root):
    """The folder of a grid, a study or a recipe that has started no run."""
    root.mkdir()
    request_for(kind).write(root)
    StudyFolder(root).update(kind=kind, name=kind, status="stopped", reason="")
    return root


def fills_the_disk(episode):
    """The file `fill` names a step, and the bytes that are left free after it."""
    if Path("fill").exists():
        after, free = map(int, Path("fill").read_text().split())
        if episode.versions[-1] >= after:
            Path("fill").unlink()
            Disk(Path("disk")).leave(free)
    return episode.seed % 2


@pytest.mark.parametrize("free", [0, pytest.param(600_000, marks=pytest.mark.slow)])
def test_a_disk_that_fills_during_a_run_costs_only_the_steps_since_the_checkpoint(disk, tmp_path, capsys, free):
    words = ("reward._target_=tests.orchestrator.test_faults.fills_the_disk", "fast_path.background_saving=false")
    expected = train(tmp_path / "undisturbed", *words)
    Path("fill").write_text(f"3 {free}")
    run = train(disk.path / "run", *words, code=1)
    error = capsys.readouterr().err
    assert "No space left on device" in error and "Make room there" in error
    assert [path.name for path in Checkpoints(run).root.iterdir()] == ["step_000002"]
    assert run.status()[0] in (Status.FAILED, Status.STOPPED)
    disk.make_room()
    assert command("resume", run.path) == 0
    assert_same_run(run, expected)


def test_each_writer_explains_a_full_disk(disk, finished, capsys):
    journal = Journal(disk.path, "name", [Objective("eval/reward", "maximize")])
    disk.leave(0)
    with pytest.raises(CannotWrite, match=r"journal\.log cannot be written: No space left"):
        journal.study.set_user_attr("long", "x" * 10_000)
    with pytest.raises(CannotWrite, match=r"lines\.jsonl cannot be written"):
        append_lines(disk.path / "lines.jsonl", [{"step": 1}])
    with pytest.raises(CannotWrite), appearing_whole(disk.path / "state") as draft, (draft / "a").open("wb") as file:
        torch.save(torch.zeros(100_000), file)  # It hides the system's error behind one of its own.
    assert command("export", finished.path, disk.path / "model") == 1
    assert "model cannot be written: No space left" in capsys.readouterr().err
    assert not list(disk.path.glob("*model*"))


@pytest.mark.slow
@pytest.mark.parametrize("free", [600_000, 0])
def test_a_full_disk_stops_a_study_and_fails_no_trial(disk, user, free):  # noqa: F811
    sweep = user.sweep(space={"reward.level": [2, 1]}, sampler="grid", objective="eval/reward", final_seeds=1)
    words = (sweep, *STEERED, "steps=6", "eval.every=6", "checkpoint.every=2", "sweep.parallel=1")
    root = disk.path / "study"
    (user.path / "pause").write_text("0.5")
    driver = user.start(*words, f"run_dir={root}")
    wait_for(lambda: Checkpoints(RunFolder(root / "trial_0000")).steps())
    disk.leave(free)
    output = finish(driver, code=1)
    assert "No space left on device" in output and "To go on" in output
    assert not user.processes() and not user.trials(root, "failed")

    disk.make_room()
    (user.path / "pause").unlink()
    user.run("resume", root)
    user.run(*words, "run_dir=plain")
    assert (user.study(root)["best"], user.study(root)["final"]) == (0, user.study("plain")["final"])
    for found, expected in zip(user.runs(root), user.runs("plain"), strict=True):
        assert_same_run(found, expected)


@pytest.mark.slow
def test_a_full_disk_stops_a_job_and_its_driver(disk, user):  # noqa: F811
    run = RunFolder(disk.path / "run")
    with running_cluster(user) as cluster:
        (user.path / "pause").write_text("0.5")
        driver = user.start(*STEERED, *SLURM, "steps=8", "checkpoint.every=2", f"run_dir={run.path}")
        wait_for(Checkpoints(run).steps)
        disk.leave(600_000)
        assert "To go on" in finish(driver, code=1)
        assert run.status()[0] == Status.STOPPED and "No space left on device" in run.status()[1]
        assert starts(run) == 1 and not cluster.queue() and not user.processes()
        disk.make_room()
        user.run("resume", run.path)
        assert (run.status()[0], [line["step"] for line in run.metrics()]) == (Status.FINISHED, list(range(9)))


def test_a_run_without_room_stops_the_driver_and_is_not_over(disk, finished):
    run = killed_copy_of(finished, disk.path / "run")
    shutil.rmtree(Checkpoints(run).root)
    disk.leave(300_000)
    assert command("resume", run.path) == 1
    assert run.status()[0] == Status.FAILED and "no room for a checkpoint" in run.status()[1]
    executor = LocalExecutor(disk.path, hardware_of(run.config()), 1)
    executor.running.append(run)
    with pytest.raises(RunError, match="Make room"):
        executor._retry(run, "it failed", retries=0)
    assert run.status()[0] == Status.STOPPED and not executor.is_over(run)


def test_a_read_only_folder_is_read_and_refuses_the_rest(disk, finished, tmp_path, capsys):
    run, grid = killed_copy_of(finished, disk.path / "run"), laid_out("grid", disk.path / "grid")
    with disk.read_only():
        assert command("status", run.path) == 0
        assert "its process was killed" in capsys.readouterr().out
        assert command("cancel", run.path) == 0
        assert command("export", run.path, tmp_path / "model") == 0
        for words in [
            ("resume", run.path),
            ("resume", grid, "--new-code"),
            (*QUICK, f"run_dir={disk.path / 'new'}"),
            ("-m", *QUICK, f"run_dir={disk.path / 'new'}"),
            ("export", run.path, disk.path / "model"),
        ]:
            assert command(*words) == 1
            assert "cannot be written: Read-only file system. Make it writable" in capsys.readouterr().err


@pytest.mark.slow
def test_compare_gives_its_verdict_on_a_read_only_folder(disk, finished, tmp_path, capsys):
    run = copy_of(finished, disk.path / "run")
    with disk.read_only():
        assert command("compare", run.path) == 1
        output, error = capsys.readouterr()
        assert "scores" in output and "--out DIR" in error
        assert command("compare", run.path, "--out", tmp_path / "report") == 0


def test_a_torn_checkpoint_is_not_exported(finished, tmp_path, capsys):
    run = copy_of(finished, tmp_path / "run")
    os.truncate(Checkpoints(run).path(4) / "model" / "model.safetensors", 100)
    assert command("export", run.path, "model") == 1
    assert "step_000004 is damaged" in capsys.readouterr().err and not Path("model").exists()
    assert command("export", Checkpoints(run).path(2), "model") == 0


def test_a_finished_run_that_has_lost_its_last_line_is_not_scored_by_an_earlier_one(finished, tmp_path, capsys):
    run = copy_of(finished, tmp_path / "run")
    tear_last_line(run.metrics_file)
    with pytest.raises(RunError, match="has lost its end"):
        Objective("eval/reward", "maximize").score(run)
    assert command("compare", run.path) == 1
    assert "has lost its end" in capsys.readouterr().err


def test_a_torn_record_is_named_and_made_again(finished, tmp_path, capsys):
    run = killed_copy_of(finished, tmp_path / "run")
    for text in ('{"format_version": 1, "sta', "", "[]", "{}"):
        (run.path / "run.json").write_text(text)
        for word in ("resume", "cancel", "compare"):
            assert command(word, run.path) == 1
            assert "run.json is damaged" in capsys.readouterr().err
        assert command("status", run.path) == 0
        assert "unreadable" in capsys.readouterr().out
    (run.path / "run.json").unlink()
    train(run.path, "optim.lr=0.5", code=2)
    assert_same_run(train(run.path), finished)


def test_a_lost_journal_gives_each_trial_the_values_that_it_was_trained_with(tmp_path):
    request, root = request_for("study"), laid_out("study", tmp_path / "study")
    factory = RunFactory(root, request)
    factory.run("trial_0000", {"optim.lr": 0.005}, swept={"optim.lr": 0.005})
    assert start.search_for(start.spec_of(request), factory).grow()
    assert StudyFolder(root).record()["trials"][0]["params"] == {"optim.lr": 0.005}


@pytest.mark.slow
def test_a_study_whose_journal_and_record_are_lost_comes_out_the_same(user):  # noqa: F811
    sweep = user.sweep(space={"reward.level": {"low": 0.0, "high": 9.0}}, objective="eval/reward", trials=3)
    words = (sweep, *STEERED, "steps=2", "sweep.final_seeds=1", "run_dir=study")
    user.run(*words)
    before, journal = user.study("study"), user.path / "study" / "journal.log"
    journal.write_bytes(b"x" + journal.read_bytes())
    assert "Delete the file" in user.run("resume", "study", code=1)
    journal.unlink()
    (user.path / "study" / "study.json").write_text("{")
    assert "study.json is damaged" in user.run("resume", "study", code=1)
    (user.path / "study" / "study.json").unlink()
    user.run(*words)
    assert all(user.study("study")[key] == before[key] for key in ("trials", "best", "final", "status"))
    assert set(map(starts, user.runs("study"))) == {1}


def test_status_names_a_run_that_has_gone_silent(finished, tmp_path, capsys):
    run = killed_copy_of(finished, tmp_path / "run")
    with run.hold():
        assert command("status", run.path) == 0
        assert "no step for" not in capsys.readouterr().out
        for file in (run.metrics_file, run.path / "run.json"):
            os.utime(file, (time.time() - 7200,) * 2)
        assert command("status", run.path) == 0
        assert "no step for 2 h" in capsys.readouterr().out


@pytest.mark.slow
def test_a_trial_whose_reward_hangs_is_cancelled_alone_and_the_study_goes_on(user):  # noqa: F811
    sweep = user.sweep(space={"reward.level": [2, 1]}, sampler="grid", objective="eval/reward", final_seeds=0)
    (user.path / "pause").write_text("1000")
    driver = user.start(sweep, *STEERED, "steps=2", "sweep.parallel=1", "run_dir=study")
    wait_for((user.path / "paused").exists)
    (user.path / "pause").unlink()
    user.run("cancel", "study/trial_0000")
    finish(driver)
    first, second = user.trials("study")
    assert (first["state"], first["reason"], second["state"]) == (
        "failed",
        "cancelled by the cancel command",
        "finished",
    )
    assert not user.processes()


HANGING = """
import pathlib, time
def hanging(response):
    while pathlib.Path("hang").exists() and pathlib.Path("run/metrics.jsonl").read_text().count("step") > 1:
        time.sleep(0.05)
    return len(response)
"""


@pytest.mark.parametrize("hardware", ["cpu", pytest.param("ddp", marks=pytest.mark.slow)])
def test_a_hung_reward_fails_the_run_with_its_last_step_saved(project, capfd, hardware):
    (project / "hang").touch()
    (project / "mine.py").write_text(HANGING)
    words = ["reward=custom", "reward._target_=mine.hanging", "guard.check_reward=0", "eval.every=0"]
    words += ["checkpoint.every=0", f"hardware={hardware}"]
    run = train(project / "run", *words, "guard.max_score_time=2", code=1)
    assert "longer than guard.max_score_time" in capfd.readouterr().err
    assert (run.status()[0], Checkpoints(run).steps()) == (Status.FAILED, [1])
    (project / "hang").unlink()
    assert_same_run(train(run.path, *words), train(project / "whole", *words))
    del sys.modules["mine"]


def test_a_rival_cannot_change_the_config_while_the_ranks_start(tmp_path):
    run = RunFolder(tmp_path / "run")
    prepare(run, compose(QUICK))
    with run.hold(name=".launch.lock"), pytest.raises(RunError, match="Another process is training"):
        prepare(run, compose([*QUICK, "seed=1"]))
    assert run.config()["seed"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["study", "recipe"])
def test_a_second_driver_is_refused_and_changes_nothing(tmp_path, capsys, kind):
    root = laid_out(kind, tmp_path / "work")
    with DriverFiles(root).locked():
        before = contents(root)
        assert command("resume", root, "--new-code") == 1
        assert "Another process is driving" in capsys.readouterr().err
        assert contents(root) == before


def test_a_command_that_was_overtaken_leaves_the_others_request(tmp_path, monkeypatch):
    root, execute = tmp_path / "work", start.execute
    monkeypatch.setattr(start, "execute", lambda work: laid_out("study", root) and execute(work))
    with pytest.raises(RunError, match="at the same moment"):
        start.start(request_for("grid"), root)
    assert json.loads((root / "request.json").read_text())["sweep"] == SWEEP


@pytest.mark.slow
def test_a_driver_waits_for_a_run_that_is_trained_by_hand(user):  # noqa: F811
    words = ("-m", *STEERED, "steps=2", "seed=0,1", "hardware.parallel=1", "run_dir=grid")
    (user.path / "pause").write_text("0.5")
    driver, second = user.start(*words), RunFolder(user.path / "grid" / "seed-1")
    wait_for(lambda: "started" in driver.log.read_text())
    with second.hold():
        wait_for(second.log_file.exists)
        time.sleep(8)  # Longer than three attempts wait for the lock.
    finish(driver)
    assert (step(second), starts(second)) == (2, 1)


def test_a_folder_goes_on_only_as_what_it_is(tmp_path):
    grid = request_for("grid")
    with pytest.raises(ConfigError, match="recipe: unset before, chain now"):
        request_for("recipe", "seed=0,1").merged_with_stored(grid, tmp_path)
    with pytest.raises(ConfigError, match=r"whether hardware\.threads is swept"):
        request_for("grid", "hardware.threads=1,2").merged_with_stored(grid, tmp_path)


def test_mlflow_hears_of_a_killed_driver(tmp_path):
    StudyFolder(root := laid_out("grid", tmp_path / "grid")).set_status(Status.RUNNING)
    with DriverFiles(root).locked():
        stamp = Study(root).stamp()
    assert Study(root).status() == (Status.STOPPED, "its driver was killed") and Study(root).stamp() != stamp


def make_newer(file):
    record = json.loads(file.read_text())
    assert record["format_version"] == 2
    file.write_text(json.dumps(record | {"format_version": 3}))


def assert_refused(folder, commands, capsys):
    before = contents(folder)
    for words in commands:
        assert command(*words) == 1, words
        assert "written by a newer Baton" in capsys.readouterr().err, words
    assert "written by a newer Baton" in mirror_once([folder])
    assert contents(folder) == before


def tracked_copy_of(run, path):
    copy = copy_of(run, path)
    copy.write_config(copy.config() | {"tracking": copy.config()["tracking"] | {"enabled": True}})
    return copy


@pytest.mark.parametrize("file", ["run.json", "checkpoints/step_000004/checkpoint.json"])
def test_a_newer_run_or_checkpoint_is_refused_and_left_alone(finished, tmp_path, capsys, file):
    run = tracked_copy_of(finished, tmp_path / "run")
    make_newer(run.path / file)
    commands = [(word, run.path) for word in ("resume", "status", "cancel", "ui")]
    commands += [("compare", run.path, finished.path), (*QUICK, *RANDOM, "steps=6", f"run_dir={run.path}")]
    for source in (run.path, Checkpoints(run).path(4)):
        commands += [("export", source, "model"), ("eval", "data=toy", f"model.path={source}")]
    assert_refused(run.path, commands, capsys)


@pytest.mark.parametrize("kind", ["grid", "study", "recipe"])
def test_a_newer_grid_study_or_recipe_is_refused_and_left_alone(finished, tmp_path, capsys, kind):
    root = laid_out(kind, tmp_path / "work")
    tracked_copy_of(finished, root / "run")
    make_newer(root / "study.json")
    own = {"grid": "-m", "study": "sweep=search.yaml", "recipe": "recipe=chain.yaml"}[kind]
    commands = [(word, root) for word in ("resume", "status", "cancel", "ui", "compare")]
    assert_refused(root, [*commands, (own, *QUICK, *RANDOM, f"run_dir={root}")], capsys)
    make_newer(root / "request.json")
    assert_refused(root, [("resume", root)], capsys)
