"""What sites set up differently: exports, default variables, limits, other clusters, and users who are not root."""

import ipaddress
import pwd
import stat

import pytest

from orchestrator.cluster import scheduler
from orchestrator.cluster.job import ran_out_of_memory
from orchestrator.runs.folder import RunFolder, Status
from tests.orchestrator.cluster.clusters import SLURM, running_cluster
from tests.orchestrator.cluster.test_faults import Victim
from tests.orchestrator.cluster.test_jobs import HELD
from tests.orchestrator.sweeps.projects import SMALL, finish, wait_for

ONLY_IF_SET_UP = """
import os

import components


def score(response):
    assert os.environ["FROM_SETUP"] == "yes" and "FROM_LOGIN" not in os.environ
    assert ".code/baton/" in components.__file__ and os.getuid() != 0
    return len(response)
"""


def wrap(cluster, command, script):
    """Puts a shell script before one of SLURM's commands, which it may call as "$real"."""
    folder = cluster.user.path / "bin"
    folder.mkdir(exist_ok=True)
    (folder / command).write_text(f"#!/bin/bash\nreal={cluster.state}/run/bin/{command}\n{script}\n")
    (folder / command).chmod(0o755)
    cluster.user.variables["PATH"] = f"{folder}:{cluster.user.variables['PATH']}"


def listening(cluster, run):
    """Where each rank listens. psutil would look in this process's network, and not in the cluster's."""
    found = []
    for rank in cluster.ranks(run):
        shown = cluster.ask("nsenter", "-t", rank.pid, "-n", "ss", "--no-header", "-ltnp").splitlines()
        found.append([line.split()[3].rpartition(":")[0] for line in shown if f"pid={rank.pid}," in line])
    return found


@pytest.mark.slow
def test_a_user_other_than_root_at_a_site_that_exports_nothing(user):
    (user.path / "set_up.py").write_text(ONLY_IF_SET_UP)
    user.variables |= {"SBATCH_EXPORT": "NONE", "FROM_LOGIN": "yes"}
    with running_cluster(user, login="nobody") as cluster:
        # That user has no home, where a login would find the caches' folder.
        setup = f"hardware.setup=['export FROM_SETUP=yes HOME={user.path} OMP_NUM_THREADS=1']"
        words = ("reward._target_=set_up.score", "steps=1", "hardware.nodes=2", "hardware.retries=0", "run_dir=run")
        user.run(*SMALL, *SLURM, setup, *words)
        run, nobody = RunFolder(user.path / "run"), pwd.getpwnam("nobody").pw_uid
        assert run.status()[0] == Status.FINISHED and run.metrics()[-1]["reward/mean"] > 0
        assert {path.lstat().st_uid for path in run.path.rglob("*")} == {nobody}
        assert not cluster.queue()


@pytest.mark.integration
def test_the_hardware_settings_win_over_variables_and_the_rest_are_defaults(cluster):
    cluster.user.variables |= {
        **{"SBATCH_PARTITION": "high", "SBATCH_TIMELIMIT": "5", "SBATCH_MEM_PER_CPU": "7", "SBATCH_GRES": "gpu:2"},
        **{"SBATCH_JOB_NAME": "mine", "SBATCH_OUTPUT": "out", "SBATCH_ERROR": "err", "SBATCH_ARRAY_INX": "1-3"},
        **{"SBATCH_NO_REQUEUE": "1", "SBATCH_WAIT": "1", "SBATCH_GPUS_PER_NODE": "2", "SBATCH_ACCOUNT": "lab"},
    }
    words = ("hardware.partition=graceful", "hardware.time=1h", "hardware.memory=2G", "hardware.accelerator=cpu")
    cluster.user.start(*SMALL, *SLURM, HELD, *words, "run_dir=run")
    run = RunFolder(cluster.user.path / "run")
    job_id = wait_for(lambda: run.exists() and run.record().get("job_id"))
    shown = cluster.ask("scontrol", "show", "job", job_id)
    expected = {"Partition=graceful", "TimeLimit=01:00:00", "MinMemoryNode=2G", "Requeue=1", "Account=lab"}
    expected |= {f"JobName={run.record()['job_name']}", f"StdOut={run.log_file}", f"StdErr={run.log_file}"}
    assert expected <= set(shown.split()) and "gres" not in shown and "Array" not in shown


@pytest.mark.slow
@pytest.mark.parametrize("by_variable", [False, True])
def test_a_job_on_another_cluster_is_followed_and_cancelled_there(user, by_variable):
    with running_cluster(user, accounting=True) as cluster:
        for command in ("sbatch", "squeue", "scancel"):  # As from a login node whose own cluster is another one.
            names_it = 'grep -qs -e --clusters=local -- "$1"' if command == "sbatch" else "[[ $* == *=local* ]]"
            wrap(cluster, command, f'if {names_it}; then exec "$real" "$@"; fi')
        if by_variable:
            user.variables["SBATCH_CLUSTERS"] = "local"
        words = () if by_variable else ("hardware.sbatch.clusters=local",)
        driver = user.start(*SMALL, *SLURM, HELD, *words, "run_dir=run")
        wait_for(lambda: "waits in the queue: JobHeld" in driver.log.read_text())
        user.variables.pop("SBATCH_CLUSTERS", None)
        assert "waiting: JobHeld" in user.run("status", "run")
        user.run("cancel", "run")
        finish(driver, code=130)
        assert cluster.submissions() == 1 and not cluster.ask(
            "squeue", "--clusters=local", "--noheader", "-o%i|%T"
        ).count("|")


@pytest.mark.slow
def test_a_closed_account_is_not_waited_for(user):
    with running_cluster(user, accounting=True, conf="AccountingStorageEnforce=limits") as cluster:
        cluster.ask("sacctmgr", "--immediate", "modify", "user", "root", "set", "MaxSubmitJobs=0")
        output = user.run(*SMALL, *SLURM, HELD, "run_dir=run", code=1)
        assert "AssocMaxSubmitJobLimit" in output and "Check hardware.account" in output


@pytest.mark.slow
def test_a_limit_that_other_jobs_of_ours_fill_is_waited_for(user):
    with running_cluster(user, accounting=True, conf="AccountingStorageEnforce=limits") as cluster:
        cluster.ask("sacctmgr", "--immediate", "modify", "qos", "normal", "set", "MaxSubmitJobsPerUser=1")
        other = cluster.ask("sbatch", "--parsable", "--hold", "--time=10", "--wrap=true")
        driver = user.start(*SMALL, *SLURM, HELD, "hardware.time=10m", "run_dir=run")
        wait_for(lambda: cluster.log().count("limit for user 0: QOSMaxSubmitJobPerUserLimit") > 3 or driver.poll())
        cluster.ask("scancel", other)
        wait_for(lambda: "submitted as job" in driver.log.read_text() or driver.poll())
        assert driver.poll() is None


@pytest.mark.integration
def test_a_submission_limit_that_no_job_of_ours_uses_up_is_an_error(cluster):
    cluster.ask("sbatch", "--hold", "--account=lab", "--wrap=true")
    wrap(cluster, "sbatch", "echo 'sbatch: error: AssocMaxSubmitJobLimit' >&2; exit 1")
    output = cluster.user.run(*SMALL, *SLURM, "hardware.poll=0.2", "hardware.account=wrong", "run_dir=run", code=1)
    assert "Check hardware.account" in output
    assert RunFolder(cluster.user.path / "run").status()[0] == Status.STOPPED


@pytest.mark.parametrize(
    "reason",
    [
        "user env retrieval failed requeued held",
        *(
            pytest.param(reason, marks=pytest.mark.slow)
            for reason in ("launch failure limit exceeded requeued held", "launch_failed_requeued_held")
        ),
    ],
)
@pytest.mark.integration
def test_a_job_that_is_held_after_a_failed_launch_is_replaced_and_then_given_up(cluster, reason):
    wrap(cluster, "squeue", f'"$real" "$@" | sed -E "s/JobHeld(User|Admin)/{reason}/"')
    output = cluster.user.run(*SMALL, *SLURM, HELD, "hardware.retries=1", "run_dir=run", code=1)
    assert "Given up after 2 attempt(s)" in output and f"could not be launched ({reason})" in output
    assert cluster.submissions() == 2 and not cluster.queue()


def test_only_a_hold_after_a_failure_counts_as_stuck():
    reasons = {"JobHoldMaxRequeue": True, "launch failed requeued held": True, "JobHeldUser": False, "Priority": False}
    assert {reason: scheduler.QueuedJob("1", "PENDING", reason).is_stuck for reason in reasons} == reasons


@pytest.mark.slow
def test_running_out_of_memory_is_named_though_srun_returns_1(cluster):
    """The local cluster has no cgroups, so a shell function says what srun says under them."""
    setup = "hardware.setup=['srun() { echo srun: error: node1: task 0: Out Of Memory; return 1; }']"
    output = cluster.user.run(*SMALL, *SLURM, setup, "hardware.retries=0", "run_dir=run", code=1)
    assert "The last: it ran out of memory (hardware.memory)" in output


@pytest.mark.parametrize(
    ("log", "found"),
    [
        ("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.0.", True),
        ("slurmstepd-node1: error: Detected 2 oom_kill events in StepId=7.0.", True),
        ("[2026-01-01T00:00:00.000] error: Detected 1 oom_kill event in StepId=7.0.", True),
        ("srun: error: node1: task 0: Out Of Memory\nJob 7 starts on node2, today\nValueError", False),
        ("torch.OutOfMemoryError: CUDA out of memory.", False),
    ],
)
def test_only_the_latest_attempt_tells_of_memory(tmp_path, log, found):
    RunFolder(tmp_path).log_file.write_text(f"Job 7 starts on node1, today\n{log}\n")
    assert ran_out_of_memory(RunFolder(tmp_path)) == found


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["hardware.devices=2", "hardware.nodes=2"])
def test_ranks_meet_through_a_private_file_and_open_no_port_to_all(cluster, layout):
    on_one_node = layout == "hardware.devices=2"
    if on_one_node:
        cluster.user.variables["GLOO_SOCKET_IFNAME"] = "ib0"  # As a site's profile may say.
    victim = Victim(cluster, layout)
    victim.hold(after=1)
    (file,) = (victim.run.path / ".ranks").iterdir()
    assert stat.S_IMODE(file.parent.stat().st_mode) == 0o700 and file.stat().st_size
    first, second = listening(cluster, victim.run)
    assert first and second and all(ipaddress.ip_address(address).is_loopback for address in first + second)
    assert not on_one_node or set(first + second) == {"127.0.0.1"}
