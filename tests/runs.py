"""Running Baton's command line: in this process, or in a fork of one that has done the slow imports."""

import multiprocessing
import os
import shutil
import sys
import time

import pytest
import torch
from safetensors.torch import load_file

import baton
from orchestrator.runs.folder import RunFolder, Status

QUICK = (
    *("model=tiny", "data=toy", "tracking.enabled=false", "hardware=cpu", "hardware.precision=float32"),
    *("steps=4", "batch.prompts=4", "batch.samples=4", "eval.every=2", "eval.problems=8", "checkpoint.every=2"),
)
SHARD = "tensors/shard-00001-model-00001-of-00001.safetensors"
"""In a checkpoint, rank 0's optimiser state and further models."""
RANDOM = ("reward=random", "verifier=exact")
"""Nearly every group has a gradient, and no maths worker has to start."""

PRELOADED = ["orchestrator.controller.training_run", "orchestrator.launch", "components.models.lora"]
forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload(PRELOADED)


def command(*words):
    """The exit code."""
    with pytest.raises(SystemExit) as ended:
        baton.main([str(word) for word in words])
    return ended.value.code


def train(path, *overrides, code=0):
    assert command(*QUICK, *RANDOM, f"run_dir={path}", *overrides) == code
    return RunFolder(path)


def start(path, *overrides):
    process = forks.Process(target=_main, args=(os.getcwd(), [*QUICK, *RANDOM, f"run_dir={path}", *overrides]))  # noqa: PTH109
    process.start()
    return process


def _main(folder, words):
    os.chdir(folder)
    sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115
    baton.main(words)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def results(run):
    """The metrics, less those that measure the machine."""
    costs = ("time/", "memory/", "tokens/per_second", "tokens/judge")
    return [{name: value for name, value in line.items() if not name.startswith(costs)} for line in run.metrics()]


def assert_same_run(found, expected):
    """Bit for bit: metrics, rollouts, evaluations, weights and optimiser state."""
    assert results(found) == results(expected)
    assert found.rollouts_file.read_bytes() == expected.rollouts_file.read_bytes()
    assert found.history_file.read_bytes() == expected.history_file.read_bytes()
    assert found.evals() == expected.evals()
    for split, step in expected.evals():
        assert found.eval_file(split, step).read_bytes() == expected.eval_file(split, step).read_bytes()
    last = f"checkpoints/step_{expected.metrics()[-1]['step']:06d}"
    shards = [file.relative_to(expected.path) for file in expected.path.glob(f"{last}/tensors/*")]
    assert shards
    for file in ("model/model.safetensors", *shards):
        torch.testing.assert_close(load_file(found.path / file), load_file(expected.path / file), rtol=0, atol=0)


def assert_resumes(run):
    """As if it had been killed just before its last checkpoint was in place."""
    again = RunFolder(shutil.copytree(run.path, run.path.with_name(f"{run.path.name}_again")))
    *earlier, last = sorted(again.path.glob("checkpoints/step_*"))
    assert earlier
    shutil.rmtree(last)
    shutil.rmtree(again.model_dir)
    again.set_status(Status.STOPPED)
    assert command("resume", again.path) == 0
    assert_same_run(again, run)
