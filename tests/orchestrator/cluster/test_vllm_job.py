"""One job holds the trainer and its vLLM servers."""

import pytest

from components.engines.vllm.authentication import SECRET_VARIABLE
from components.utils.processes import CODE_ROOT, SUPERVISOR
from orchestrator.cluster.snapshot import code_dir
from orchestrator.runs.folder import Status
from tests.orchestrator.cluster.test_faults import Victim
from tests.orchestrator.sweeps.projects import finish, starts, step, wait_for

pytestmark = [pytest.mark.vllm, pytest.mark.slow]


def supervisors(cluster):
    """A job runs the copy in its run's code snapshot."""
    script = code_dir(cluster.user.path / "run") / SUPERVISOR.relative_to(CODE_ROOT)
    return [process for process in cluster.user.processes() if str(script) in process.info["cmdline"][:3]]


def test_two_nodes_with_a_server_each_are_preempted_and_go_on(cluster):
    victim = Victim(cluster, "engine=vllm_server", "hardware.nodes=2", "hardware.strategy=fsdp", "checkpoint.every=0")
    victim.hold()
    assert sorted(process.environ()["SLURMD_NODENAME"] for process in supervisors(cluster)) == ["node1", "node2"]
    cluster.preempt()
    output = finish(victim.driver)
    assert (victim.run.status()[0], starts(victim.run)) == (Status.FINISHED, 2), output
    assert f"Resuming after step {victim.reached} " in output
    assert [line["step"] for line in victim.run.metrics()] == list(range(13))
    assert max(line["policy/gap"] for line in victim.run.metrics()[1:]) < 1e-4
    assert not cluster.queue() and not cluster.user.processes()


def test_a_server_on_a_node_of_its_own_outlives_a_kill_and_a_preemption(cluster):
    cluster.user.variables["SBATCH_EXPORT"] = "NONE"  # The server needs the snapshot and its secret all the same.
    setup = "hardware.setup=['export OMP_NUM_THREADS=1']"
    victim = Victim(cluster, "engine=vllm_server", "hardware.server_nodes=1", "checkpoint.every=0", setup)
    wait_for(lambda: step(victim.run) >= 1)
    (first,) = supervisors(cluster)
    assert first.environ()["SLURMD_NODENAME"] == "node2"
    secret = first.environ()[SECRET_VARIABLE]
    assert not any(secret in " ".join(process.info["cmdline"]) for process in cluster.user.processes())
    first.children()[0].kill()
    victim.hold(after=4)
    assert [each.pid != first.pid for each in supervisors(cluster)] == [True]
    cluster.preempt()
    output = finish(victim.driver)
    assert (victim.run.status()[0], starts(victim.run)) == (Status.FINISHED, 2), output
    assert "on node2" in output and "Starting it again" in output
    assert [line["step"] for line in victim.run.metrics()] == list(range(13))
    assert max(line["policy/gap"] for line in victim.run.metrics()[1:]) < 1e-4
    assert not cluster.queue() and not cluster.user.processes()
    assert not list(cluster.user.path.glob("baton-vllm-*"))
    assert not any(secret.encode() in file.read_bytes() for file in cluster.user.path.rglob("*") if file.is_file())
