"""Nothing piles up from step to step."""

import gc
from collections import Counter

import psutil
import pytest
import torch

from components.types import Episode
from orchestrator.controller.between_steps import BetweenSteps
from orchestrator.runs.folder import RunFolder
from tests.runs import start, train


def test_no_episode_or_tensor_outlives_its_step(tmp_path, monkeypatch):
    alive, close_step = [], BetweenSteps.close_step

    def counting(between_steps, *hooks):
        close_step(between_steps, *hooks)
        if between_steps._state.completed.step in (3, 9):
            gc.collect()
            alive.append(Counter(kind for kind in map(type, gc.get_objects()) if kind in (Episode, torch.Tensor)))

    monkeypatch.setattr(BetweenSteps, "close_step", counting)
    train(tmp_path, "steps=10", "algo=ppo", "eval.every=3", "checkpoint.every=0", "checkpoint.keep_best=false")
    assert alive[0][Episode] >= 16 and alive[1] <= alive[0]


@pytest.mark.slow
def test_memory_stays_flat_over_2000_steps(tmp_path):
    process, run = start(tmp_path, "steps=2000", "eval.every=20", "checkpoint.every=20"), RunFolder(tmp_path)
    open_files, watched = [], psutil.Process(process.pid)
    while process.is_alive():
        open_files.append(watched.num_fds())
        process.join(5)
    peaks = {line["step"]: line["memory/peak_gb"] * 1000 for line in run.metrics()[1:]}
    print(*(f"step {step}: {peaks[step]:.0f} MB" for step in (100, 500, 1000, 2000)), sep=", ")
    assert process.exitcode == 0 and peaks[2000] - peaks[500] < 10
    assert max(open_files) < open_files[len(open_files) // 4] + 10
