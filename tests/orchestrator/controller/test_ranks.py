"""What the controller hands to other ranks, and how they are started."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from components.rewards.random import RandomReward
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder
from tests.runs import QUICK, RANDOM, results, train

ROOT = Path(__file__).parents[3]


class OnTheRanks(RandomReward):
    """Stands for a reward model, and notes which process has scored each episode."""

    uses_rank_resources = True

    def score(self, episodes):
        with Path("scorers.txt").open("a") as file:
            file.writelines(f"{os.getpid()} {episode.task.id}\n" for episode in episodes)
        return super().score(episodes)


@pytest.mark.integration
def test_under_torchrun_two_ranks_share_the_scoring_and_give_the_run_of_one(project):
    words = [f"reward._target_={__name__}.OnTheRanks", "steps=2", "eval.every=0", "guard.check_reward=0"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [
        *torchrun,
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        ROOT / "run.py",
        *QUICK,
        *RANDOM,
        *words,
    ]
    done = subprocess.run([*command, "run_dir=run"], capture_output=True, text=True, timeout=200, check=True)
    scorers = [line.split() for line in Path("scorers.txt").read_text().splitlines()]
    run, expected = RunFolder(project / "run"), train(project / "alone", *words)
    assert run.status()[0] == "finished" and done.stdout.count("2 ranks under DDP") == 1
    assert len(scorers) == 32 and len({pid for pid, _ in scorers}) == 2 and len(set(map(tuple, scorers))) == 8
    assert list(read_lines(run.rollouts_file)) == list(read_lines(expected.rollouts_file))
    for line, other in zip(results(run), results(expected), strict=True):
        assert line == pytest.approx(other, rel=1e-3, abs=1e-5)
