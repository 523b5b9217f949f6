"""Whatever the cluster does to a run, it ends bit for bit as an undisturbed one does."""

import shutil
import signal

import pytest

from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import RunFolder, Status
from tests.orchestrator.cluster.clusters import SLURM
from tests.orchestrator.sweeps.projects import STEERED, finish, starts, step, wait_for
from tests.runs import assert_same_run, command

RUN = (*STEERED, "steps=12", "eval.every=6", "checkpoint.every=2", "checkpoint.keep_best=false", "algo.beta=0.01")


class Victim:
    """A run on the cluster, which is held in a step that would take 1,000 s."""

    def __init__(self, cluster, *overrides):
        self.cluster, self.user = cluster, cluster.user
        self.run, self.pause = RunFolder(self.user.path / "run"), self.user.path / "pause"
        self.pause.write_text("0.5")
        self.driver = self.user.start(*RUN, *SLURM, "run_dir=run", *overrides)

    def hold(self, how="1000", after=3):
        wait_for(lambda: step(self.run) >= after)
        self.pause.write_text(how)
        wait_for(lambda: (self.user.path / "paused").read_text() == "1000")
        self.pause.unlink()  # The next attempt runs freely.
        self.reached = step(self.run)

    def assert_ends_undisturbed(self, monkeypatch, *, saves, jobs=1, ranks=1):
        """With `saves`, no completed step was lost."""
        output = finish(self.driver)
        assert self.run.status()[0] == Status.FINISHED and starts(self.run) == 2, output
        assert self.cluster.submissions() == jobs
        assert not self.cluster.queue() and not self.user.processes()
        steps = [int(line.split()[1].split("/")[0]) for line in output.splitlines() if "s/step" in line]
        assert set(steps) == set(range(1, 13))
        assert not saves or len(steps) == 12
        monkeypatch.chdir(self.user.path)
        monkeypatch.syspath_prepend(self.user.path)
        assert command(*RUN, "hardware=cpu", f"hardware.devices={ranks}", "run_dir=plain") == 0
        assert_same_run(self.run, RunFolder(self.user.path / "plain"))


@pytest.mark.integration
def test_preemption_during_a_step_longer_than_the_grace_period(cluster, monkeypatch):
    victim = Victim(cluster, "checkpoint.every=0")
    victim.hold()
    cluster.preempt()
    wait_for(lambda: Checkpoints(victim.run).steps() == [victim.reached])
    victim.assert_ends_undisturbed(monkeypatch, saves=True, jobs=2)  # The other job is the one that preempted.
    assert "preempted JobId=1 has been requeued" in cluster.log()


@pytest.mark.slow
def test_the_time_limit_signal(cluster, monkeypatch):
    victim = Victim(cluster, "checkpoint.every=0", "hardware.time=3m", "hardware.time_to_save=90")
    victim.hold()
    victim.assert_ends_undisturbed(monkeypatch, saves=True)
    assert "Requeueing: it reached its time limit" in victim.driver.log.read_text()


@pytest.mark.slow
def test_preemption_that_warns_first(cluster, monkeypatch):
    victim = Victim(cluster, "checkpoint.every=0", "hardware.partition=graceful", "hardware.retries=0")
    victim.hold()
    cluster.preempt()
    victim.assert_ends_undisturbed(monkeypatch, saves=True, jobs=2)


@pytest.mark.slow
def test_preemption_that_cancels_the_job(cluster, monkeypatch):
    victim = Victim(cluster, "checkpoint.every=0", "hardware.partition=harsh")
    victim.hold()
    cluster.preempt()
    victim.assert_ends_undisturbed(monkeypatch, saves=True, jobs=3)


@pytest.mark.slow
def test_preemption_during_a_step_that_hears_no_signal(cluster, monkeypatch):
    victim = Victim(cluster)
    victim.hold("1000 deaf")
    cluster.preempt()
    victim.assert_ends_undisturbed(monkeypatch, saves=False, jobs=2)


@pytest.mark.slow
def test_scontrol_requeue(cluster, monkeypatch):
    victim = Victim(cluster, "checkpoint.every=0")
    victim.hold()
    cluster.ask("scontrol", "requeue", 1)
    victim.assert_ends_undisturbed(monkeypatch, saves=True)


@pytest.mark.slow
def test_sigkill_of_the_trainer(cluster, monkeypatch):
    victim = Victim(cluster)
    victim.hold()
    cluster.ranks(victim.run)[0].kill()
    victim.assert_ends_undisturbed(monkeypatch, saves=False)


@pytest.mark.slow
def test_sigkill_of_the_whole_job(cluster, monkeypatch):
    victim = Victim(cluster)
    victim.hold()
    script = next(each for each in cluster.user.processes() if "slurm_script" in "".join(each.info["cmdline"]))
    for process in (script, *cluster.ranks(victim.run)):
        process.kill()
    victim.assert_ends_undisturbed(monkeypatch, saves=False, jobs=2)


@pytest.mark.slow
def test_a_lost_node(cluster, monkeypatch):
    victim = Victim(cluster)
    victim.hold("1000 deaf")
    node = cluster.ask("squeue", "--noheader", "--format=%N")
    cluster.ask("scontrol", "update", f"nodename={node}", "state=down", "reason=lost")
    victim.assert_ends_undisturbed(monkeypatch, saves=False)


@pytest.mark.slow
def test_a_signal_before_the_ranks_have_met(cluster):
    victim = Victim(cluster, "hardware.nodes=2", "hardware.retries=0")
    wait_for(lambda: victim.run.exists() and victim.run.is_held() and len(cluster.ranks(victim.run)) == 2)
    for rank in cluster.ranks(victim.run):
        rank.send_signal(signal.SIGUSR2)
    assert "Given up after 1 attempt(s) without progress. The last: it reached its time" in finish(victim.driver, 1)
    assert not cluster.queue() and not cluster.user.processes()


@pytest.mark.slow
@pytest.mark.parametrize(("number", "saves"), [(signal.SIGUSR2, True), (signal.SIGKILL, False)])
def test_a_signal_to_the_second_rank_of_two_nodes(cluster, monkeypatch, number, saves):
    victim = Victim(cluster, "hardware.nodes=2")
    victim.hold()
    second = next(rank for rank in cluster.ranks(victim.run) if rank.environ()["SLURM_PROCID"] == "1")
    assert second.environ()["SLURMD_NODENAME"] == "node2"
    second.send_signal(number)
    victim.assert_ends_undisturbed(monkeypatch, saves=saves, ranks=2)


@pytest.mark.slow
def test_two_nodes_under_fsdp_are_preempted_and_their_checkpoint_resumes_on_one_rank(cluster, monkeypatch):
    victim = Victim(cluster, "hardware.nodes=2", "hardware.strategy=fsdp", "checkpoint.every=0")
    victim.hold()
    cluster.preempt()
    checkpoint = Checkpoints(victim.run).path(victim.reached)
    wait_for(checkpoint.exists)
    assert len(list(checkpoint.glob("tensors/shard-*"))) == 2
    alone = RunFolder(
        shutil.copytree(victim.run.path, cluster.user.path / "alone", ignore=shutil.ignore_patterns(".*"))
    )
    output = finish(victim.driver)
    assert (victim.run.status()[0], starts(victim.run)) == (Status.FINISHED, 2), output

    monkeypatch.chdir(cluster.user.path)
    monkeypatch.syspath_prepend(cluster.user.path)
    alone.update(job_name=None, job_id=None)
    # Two steps, since the second is the first to feel the optimiser's restored state.
    assert (
        command("resume", alone.path, "hardware=cpu", "hardware.precision=float32", f"steps={victim.reached + 2}") == 0
    )
    for step_number in (victim.reached + 1, victim.reached + 2):
        found, expected = (run.metrics()[step_number] for run in (alone, victim.run))
        for name in ("optim/grad_norm", "policy/kl", "policy/entropy"):
            assert found[name] == pytest.approx(expected[name], rel=1e-3)
