import pytest

from tests.orchestrator.cluster.clusters import running_cluster
from tests.orchestrator.sweeps.conftest import refused, user  # noqa: F401


@pytest.fixture
def cluster(user):  # noqa: F811
    with running_cluster(user, conf="MessageTimeout=3\nPartitionName=harsh Nodes=ALL PreemptMode=CANCEL") as running:
        yield running
