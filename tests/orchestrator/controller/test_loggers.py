"""W&B runs offline only, and is read back from its `.wandb` files."""

import csv
import importlib.util
import json
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

import psutil
import pytest
import yaml
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import baton
from components.errors import ConfigError
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.config.loggers import logger_specs
from orchestrator.controller.loggers import feed
from orchestrator.controller.loggers.weights_and_biases import read_records
from orchestrator.runs.files import append_lines
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.stopping.stop import Stop
from tests.runs import QUICK, RANDOM, command, start, train, wait_for

ALL = (
    "logger=[wandb,tensorboard]",
    "logger.wandb.offline=true",
    "logger.csv._target_=lightning.pytorch.loggers.CSVLogger",
)


@pytest.fixture(autouse=True)
def private_wandb(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "home"))


def points(rows):
    return sorted((step, name, value) for step, row in rows for name, value in row.items() if value is not None)


def in_metrics_file(run):
    return points((line.pop("step"), line) for line in run.metrics())


def wandb_files(run):
    return sorted(run.path.glob("loggers/wandb/wandb/offline-run-*/run-*.wandb"))


def wandb_rows(files):
    records = (record for file in files for record in read_records(file) if record.HasField("history"))
    return [
        {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in record.history.item}
        for record in records
    ]


def in_wandb(files):
    rows = ((row.pop("trainer/global_step", None), row) for row in wandb_rows(files))
    found = points((step, row) for step, row in rows if step is not None)
    return [point for point in found if not point[1].startswith(("_", "samples"))]


def tensorboard_values(run):
    files = run.path.glob("loggers/tensorboard/events.*")
    events = (event for file in files for event in LegacyEventFileLoader(str(file)).Load())
    return [(event.step, value) for event in events for value in event.summary.value]


def in_tensorboard(run):
    scalars = ((step, value) for step, value in tensorboard_values(run) if value.HasField("simple_value"))
    return points((step, {value.tag: value.simple_value}) for step, value in scalars if value.tag != "hp_metric")


def in_csv(run):
    rows = csv.DictReader((run.loggers_dir / "csv" / "metrics.csv").read_text().splitlines())
    return points((int(row.pop("step")), {name: float(text) for name, text in row.items() if text}) for row in rows)


def assert_same_points(found, expected):
    """A step that a resume has repeated keeps the times of its first attempt."""
    assert [point[:2] for point in found] == [point[:2] for point in expected]
    for (_, name, value), (_, _, true) in zip(found, expected, strict=True):
        assert name.startswith(("time/", "memory/", "tokens/per_second")) or value == pytest.approx(true, rel=1e-6)


def services(process=None):
    children = psutil.Process(process).children()
    return [each for each in children if each.status() != psutil.STATUS_ZOMBIE and each.name() == "wandb-core"]


def test_each_logger_gets_each_point_once_across_a_kill_and_a_resume(project):
    words = (*ALL, "callbacks.faulty._target_=tests.own_callbacks.Faulty", "checkpoint.keep_best=false")
    words += ("callbacks.samples._target_=tests.own_callbacks.Samples", "fast_path.background_saving=false")
    Path("fault_start_4").write_text("import time; time.sleep(600)")
    process, run = start(project / "run", *words), RunFolder(project / "run")
    try:
        wait_for(lambda: not Path("fault_start_4").exists())
        notes = run.logger_notes_dir / "wandb.json"
        wait_for(lambda: json.loads(notes.read_text())["sent"].get("reward/mean") == 3)
        wait_for(lambda: 3 in [point[0] for point in in_tensorboard(run)])  # The last checkpoint is at step 2.
        (service,) = services(process.pid)
    finally:
        process.kill()
        process.join()
    wait_for(lambda: not service.is_running() or service.status() == psutil.STATUS_ZOMBIE)

    exit_function, stdout = sys.exit, sys.stdout
    train(run.path, *words)
    expected = in_metrics_file(run)
    for found in (in_wandb(wandb_files(run)), in_tensorboard(run), in_csv(run)):
        assert_same_points(found, expected)
    assert len(wandb_files(run)) == 2
    (name,) = {file.name for file in wandb_files(run)}
    assert any(key.startswith("samples") for row in wandb_rows(wandb_files(run)) for key in row)
    assert "samples/text_summary" in [value.tag for _, value in tensorboard_values(run)]
    config = [item for record in read_records(wandb_files(run)[-1]) for item in record.config.update]
    assert {item.key or item.nested_key[0]: item.value_json for item in config}["steps"] == "4"
    assert yaml.safe_load((run.loggers_dir / "tensorboard" / "hparams.yaml").read_text())["batch"]["prompts"] == 4
    assert (services(), sys.exit, sys.stdout) == ([], exit_function, stdout)

    copy = RunFolder(shutil.copytree(run.path, project / "copy", symlinks=True))
    assert command("resume", copy.path) == 0  # It has finished, so this only catches the loggers up.
    own = [file for file in wandb_files(copy) if file.name != name]
    assert len(own) == 1
    assert in_wandb(own) == expected
    assert_same_points(in_tensorboard(copy), expected)


def test_an_evaluation_is_logged_too(project):
    assert command("eval", *QUICK, *RANDOM, "run_dir=run", "logger=[tensorboard]") == 0
    run = RunFolder(project / "run")
    assert "eval/pass_at_1" in [point[1] for point in in_tensorboard(run)]
    assert_same_points(in_tensorboard(run), in_metrics_file(run))


def test_live_objects_serve_one_run_after_another(project):
    logger = CSVLogger(project / "mine")
    stop_at_once = LambdaCallback(on_train_batch_end=lambda trainer, *_: setattr(trainer, "should_stop", True))
    for name in ("first", "second"):
        run = baton.train(*QUICK, *RANDOM, "eval.every=0", f"run_dir={name}", callbacks=[stop_at_once], logger=logger)
        assert (run.status, run.metrics[-1]["step"]) == ("finished", 1)
    rows = csv.DictReader(Path(logger.log_dir, "metrics.csv").read_text().splitlines())
    assert [row["step"] for row in rows] == ["0", "1", "0", "1"]


class InMemory(Logger):
    """`faults` holds, by a method's name, what happens in its next call."""

    name, version = "memory", 0

    def __init__(self, **faults):
        self.faults, self.rows, self.config, self.status = faults, [], None, None

    def log_hyperparams(self, params):
        self.faults.pop("log_hyperparams", int)()
        self.config = params

    def log_metrics(self, metrics, step=None):
        self.faults.pop("log_metrics", int)()
        self.rows.append((step, metrics))

    def finalize(self, status):
        self.faults.pop("finalize", int)()
        self.status = status


@pytest.fixture
def run(tmp_path):
    folder = RunFolder(tmp_path)
    folder.write_config({"steps": 2, "reward": {"api_key": "a1b2c3d4e5f6g7h8"}})
    folder.set_status(Status.RUNNING)
    append_lines(folder.metrics_file, [{"step": 0, "a": 0.0, "b": None}, {"step": 1, "a": 1.0}])
    return folder


def test_a_live_logger_gets_the_config_without_secrets_and_only_the_points_that_it_lacks(run):
    logger = InMemory()
    feed.catch_up_loggers(logger_specs({"mine": logger}), run, Stop())
    run.metrics_file.unlink()  # A resume writes step 1 again, now with the evaluation that it was owed.
    with feed.feeding_loggers(logger_specs({"mine": logger}), run, Stop()):
        append_lines(run.metrics_file, [{"step": 1, "a": 1.0, "b": 5.0}, {"step": 2, "a": 2.0}])
    assert logger.rows == [(0, {"a": 0.0}), (1, {"a": 1.0}), (1, {"b": 5.0}), (2, {"a": 2.0})]
    assert (logger.config["steps"], logger.config["reward"], logger.status) == (2, {"api_key": "***"}, "success")


@pytest.mark.parametrize("method", ["log_hyperparams", "log_metrics", "finalize"])
@pytest.mark.parametrize("fault", ["raises", "exits", "hangs"])
def test_a_loggers_failure_gives_one_warning_and_spares_the_others(run, monkeypatch, capsys, method, fault):
    monkeypatch.setattr(feed, "_PATIENCE", 0.2 if fault == "hangs" else 60)
    released = threading.Event()
    faulty = InMemory(**{method: {"raises": lambda: 1 / 0, "exits": sys.exit, "hangs": released.wait}[fault]})
    sound = InMemory()
    with feed.feeding_loggers(logger_specs({"faulty": faulty, "sound": sound}), run, Stop()):
        wait_for(lambda: len(sound.rows) == 2 and (method == "finalize" or not faulty.faults))
    assert capsys.readouterr().err.count("Warning: logger.faulty is behind") == 1
    if fault != "hangs":  # It was tried again at the end.
        assert faulty.rows == sound.rows
    released.set()


def test_wandb_without_a_login_writes_files_and_a_hung_service_is_ended(run, monkeypatch, capsys):
    import wandb

    monkeypatch.delenv("WANDB_MODE", raising=False)
    monkeypatch.setattr(wandb, "login", lambda prompt, verify: False)
    logger = WandbLogger()
    feed.catch_up_loggers(logger_specs({"wandb": logger}), run, Stop())
    assert capsys.readouterr().err.count("W&B has no API key") == 1
    assert in_wandb(wandb_files(run)) == in_metrics_file(run)

    with feed.feeding_loggers(logger_specs({"wandb": logger}), run, Stop()) as (following,):
        assert following.opened_logger() is logger
        (service,) = services()
        os.kill(service.pid, signal.SIGSTOP)
        monkeypatch.setattr(feed, "_PATIENCE", 0.5)
    assert "logger.wandb is behind" in capsys.readouterr().err
    wait_for(lambda: not services())


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("logger=[wandb]", r"pip install 'rlbaton\[wandb\]'"),
        ("logger=[tensorboard]", r"pip install 'rlbaton\[tensorboard\]'"),
        ("logger.a._target_=tests.own_components.Drifting", "has to be a lightning.pytorch.loggers.Logger"),
        ("logger.a._target_=lightning.pytorch.loggers.CSVLogger logger.a.prefx=a", "Did you mean logger.a.prefix"),
        ("logger.wandb.offline=true", "has no _target_"),
    ],
)
def test_a_logger_that_cannot_work_is_refused_with_the_config(typed, message, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name in typed else find(name))
    with pytest.raises(ConfigError, match=message):
        check(compose(typed.split()).config)
