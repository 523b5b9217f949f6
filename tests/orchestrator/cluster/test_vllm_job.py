"""One job holds the trainer and its vLLM servers."""

import pytest

from components.engines.vllm import keeper
from orchestrator.runs.folder import Status
from tests.orchestrator.cluster.test_faults import Victim
from tests.orchestrator.sweeps.projects import finish, starts

pytestmark = [pytest.mark.vllm, pytest.mark.slow]


def test_two_nodes_with_a_server_each_are_preempted_and_go_on(cluster):
    victim = Victim(cluster, "engine=vllm_server", "hardware.nodes=2", "hardware.strategy=fsdp", "checkpoint.every=0")
    victim.hold()
    keepers = [process for process in cluster.user.processes() if keeper.__name__ in process.info["cmdline"]]
    assert sorted(process.environ()["SLURMD_NODENAME"] for process in keepers) == ["node1", "node2"]
    cluster.preempt()
    output = finish(victim.driver)
    assert (victim.run.status()[0], starts(victim.run)) == (Status.FINISHED, 2), output
    assert f"Resuming after step {victim.reached} " in output
    assert [line["step"] for line in victim.run.metrics()] == list(range(13))
    assert max(line["policy/gap"] for line in victim.run.metrics()[1:]) < 1e-4
    assert not cluster.queue() and not cluster.user.processes()
