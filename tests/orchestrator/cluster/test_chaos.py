"""Studies on the cluster while jobs are killed and preempted, and the driver is killed."""

import random
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import RunFolder, Status
from tests.orchestrator.cluster.clusters import SLURM
from tests.orchestrator.sweeps.projects import STEERED, finish, starts, step, tear_last_line
from tests.runs import assert_same_run

STEPS = 8
SOAK_STEPS = 30
FAULTS = ("trainer killed", "job killed", "preempted", "driver restarted")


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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trials", "finals", "planned", "fewest"), [(1, 1, 8, 6), (6, 2, 108, 100)], ids=["short", "long"]
)
def test_a_soak_of_random_faults_changes_no_bit(cluster, trials, finals, planned, fewest):
    """A fault waits for its run to reach a random step. Where the last attempt got that far, it hits the start-up."""
    user, chance, counts = cluster.user, random.Random(0), Counter()
    space = {"reward.level": {"low": 0.0, "high": 10.0}, "optim.lr": {"low": 1e-4, "high": 1e-2, "log": True}}
    # What TPE and a pruner choose depends on the order in which trials end.
    settings = {"sampler": "random", "pruner": "none", "trials": trials, "final_seeds": finals, "parallel": 2}
    sweep = user.sweep(space=space, objective="eval/reward", **settings)
    words = (sweep, *STEERED, f"steps={SOAK_STEPS}", "eval.every=5", "checkpoint.every=3", "algo.beta=0.01")
    user.run(*words, "hardware=cpu", "run_dir=plain")
    plain = user.runs("plain")
    runs = [RunFolder(user.path / "study" / run.path.relative_to(user.path / "plain")) for run in plain]
    kinds = chance.sample(FAULTS * (planned // len(FAULTS)), planned)
    due = {
        run: sorted((chance.randrange(SOAK_STEPS - 6), kind) for kind in kinds[index :: len(runs)])
        for index, run in enumerate(runs)
    }

    (user.path / "pause").write_text("0.3")
    driver = user.start(*words, *SLURM, "hardware.cpus=8", f"hardware.retries={planned}", "run_dir=study")
    hit, deadline = {}, time.monotonic() + 3600
    while driver.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.1 + 0.4 * chance.random())
        for run, faults in due.items():
            if not faults or step(run) < faults[0][0] or starts(run) <= hit.get(run, 0) or not run.is_held():
                continue
            with suppress(psutil.NoSuchProcess, IndexError):  # The run has just ended.
                rank, kind = cluster.ranks(run)[0], faults[0][1]
                if kind == "driver restarted":
                    driver = restarted(user, driver, tear=chance.random() < 0.5)
                else:
                    hit[run] = starts(run)
                    strike(cluster, rank, kind)
                counts[faults.pop(0)[1]] += 1
    finish(driver)

    counts["preempted"] = cluster.log().count("has been requeued to reclaim resources")
    print(f"{counts.total()} faults: {', '.join(f'{counts[kind]} {kind}' for kind in FAULTS)}")
    assert counts.total() >= fewest and all(counts[kind] for kind in FAULTS)
    assert sum(map(starts, runs)) - len(runs) >= counts.total() - counts["driver restarted"]
    assert not cluster.queue() and not user.processes()
    assert not any("Traceback" in each.log.read_text() for each in user.started)
    assert user.runs("study") == runs
    for found, expected in zip(runs, plain, strict=True):
        assert found.status()[0] == Status.FINISHED
        assert_same_run(found, expected)
    assert outcome(user.study("study")) == outcome(user.study("plain"))


def strike(cluster, rank, kind):
    if kind == "preempted":
        cluster.preempt(rank.environ()["SLURMD_NODENAME"])
        return
    for process in (*(job_scripts(cluster.user, rank) if kind == "job killed" else ()), rank):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def restarted(user, driver, *, tear):
    assert driver.poll() is None, driver.log.read_text()
    driver.kill()
    driver.wait()
    if tear:
        tear_last_line(user.path / "study" / "journal.log")
    return user.start("resume", "study")


def outcome(study):
    trials = [trial | {"gpu_hours": None} for trial in study["trials"]]
    return study["status"], trials, study["best"], study["final"]


def job_scripts(user, rank):
    job = rank.environ()["SLURM_JOB_ID"]
    return [each for each in user.processes() if f"job{job:0>5}/slurm_script" in "".join(each.info["cmdline"])]
