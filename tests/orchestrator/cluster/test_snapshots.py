"""A snapshot keeps the user's code through an upgrade of Baton and a move of the project."""

import pytest

from orchestrator.cluster import snapshot
from tests.orchestrator.cluster.clusters import SLURM
from tests.orchestrator.sweeps.projects import SMALL

READS_A_FILE = """
from pathlib import Path

def score(response):
    return int(Path(__file__).with_name("level.txt").read_text())
"""


@pytest.mark.slow
def test_a_job_goes_on_from_the_snapshot_of_an_earlier_baton_in_a_moved_project(cluster):
    user = cluster.user
    (user.path / "level.txt").write_text("3")
    (user.path / "beside.py").write_text(READS_A_FILE)
    user.run(*SMALL, *SLURM, "steps=1", "reward=custom", "reward._target_=beside.score", "run_dir=run")
    user.path = user.path.rename(user.path.with_name("moved"))
    earlier = snapshot.code_dir(user.path / "run") / "orchestrator"
    (earlier / "runs/migrations.py").unlink()
    (earlier / "cluster/job.py").write_text("raise SystemExit('the earlier Baton was used')")
    (user.path / "beside.py").write_text("def score(response):\n    return 5")
    user.run("resume", "run", "steps=2")
    user.run("resume", "run", "steps=3", "--new-code")
    (run,) = user.runs("run")
    assert [line["reward/mean"] for line in run.metrics()[1:]] == [3, 3, 5]
    assert run.record()["code_changes"] == [{"step": 2, "files": ["beside.py"]}]
