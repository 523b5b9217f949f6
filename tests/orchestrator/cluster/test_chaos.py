"""A study on the cluster while jobs and the driver are killed."""

import random
import time
from contextlib import suppress

import psutil
import pytest

from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import Status
from tests.orchestrator.cluster.clusters import SLURM
from tests.orchestrator.sweeps.projects import STEERED, finish, starts, step, tear_last_line

STEPS = 8


@pytest.mark.slow
def test_a_study_of_24_trials_comes_out_right(cluster):
    user, chance = cluster.user, random.Random(0)
    sound = {"reward.fault": "none", "optim.lr": 0.001}
    first = [sound] * 24
    first[2], first[5] = sound | {"optim.lr": 1e30}, sound | {"reward.fault": "crash"}
    space = {"reward.level": {"low": 0.0, "high": 10.0}, "reward.fault": ["none", "crash"], "optim.lr": [0.001, 1e30]}
    pruner = {"name": "median", "n_startup_trials": 6}
    sweep = user.sweep(space=space, first=first, objective="eval/reward", pruner=pruner, trials=24, final_seeds=1)
    settings = (f"steps={STEPS}", "eval.every=4", "checkpoint.every=2", "reward.wait=0.5", "hardware.retries=1")
    driver = user.start(sweep, *STEERED, *SLURM, *settings, "run_dir=study")

    driver_kills, seen, killed, whole_jobs = [6, 15], set(), set(), 0
    deadline = time.monotonic() + 1800
    while driver.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.2)
        if driver_kills and len(user.trials("study")) > driver_kills[0]:
            driver_kills.pop(0)
            driver.kill()
            driver.wait()
            tear_last_line(user.path / "study" / "journal.log")
            time.sleep(3)  # The jobs go on meanwhile.
            driver = user.start("resume", "study")
        for run in user.runs("study"):
            if run not in seen and 1 <= step(run) < STEPS - 2 and run.config()["optim"]["lr"] < 1:
                seen.add(run)
                if chance.random() < 0.35 and (ranks := cluster.ranks(run)):
                    killed.add(run)
                    # Every other time its script dies too, so that it cannot requeue itself.
                    scripts = job_scripts(user, ranks[0]) if len(killed) % 2 else []
                    whole_jobs += len(scripts)
                    for process in (*scripts, *ranks):
                        with suppress(psutil.NoSuchProcess):
                            process.kill()
    finish(driver)

    study, runs = user.study("study"), user.runs("study")
    print(f"{len(killed)} jobs killed, {whole_jobs} with their script; {[t['state'] for t in study['trials']]}")
    assert not driver_kills and len(killed) >= 4 and whole_jobs
    assert [trial["number"] for trial in study["trials"]] == list(range(24)) and len(runs) == 25
    failed = {trial["number"]: trial["reason"] for trial in user.trials("study", "failed")}
    assert failed.keys() == {2, 5} and "NaN" in failed[2] and "Given up after 2" in failed[5]
    assert len(user.trials("study", "finished", "pruned")) == 22 and user.trials("study", "pruned")
    for trial, run in zip(study["trials"], runs[1:], strict=True):
        assert run.status()[0] == trial["state"] and run.config()["reward"]["level"] == trial["params"]["reward.level"]
        if trial["state"] == Status.FINISHED:
            assert trial["values"] == [pytest.approx(trial["params"]["reward.level"], abs=1e-3)]
            assert [line["step"] for line in run.metrics()] == list(range(STEPS + 1))
            assert starts(run) == 1 + (run in killed)
        assert trial["state"] != Status.PRUNED or not Checkpoints(run).steps()
    assert 25 <= cluster.submissions() <= 25 + whole_jobs
    assert study["status"] == "finished" and not cluster.queue() and not user.processes()


def job_scripts(user, rank):
    job = rank.environ()["SLURM_JOB_ID"]
    return [each for each in user.processes() if f"job{job:0>5}/slurm_script" in "".join(each.info["cmdline"])]
