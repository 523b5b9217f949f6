"""Secrets that are planted wherever a user might put one reach no file of a SLURM study, its report or its mirror."""

import pytest
import yaml

from orchestrator.runs.folder import Status
from orchestrator.tracking.progress import Progress
from tests.orchestrator.cluster.clusters import SLURM
from tests.orchestrator.sweeps.projects import SMALL
from tests.orchestrator.test_secrets import SECRET, TYPED, files_with, planted_files
from tests.runs import command

REWARD = """
import os

def score(response, api_key):
    assert api_key == os.environ["HF_TOKEN"] == os.environ["FROM_FILE_TOKEN"]
    return len(set(response)) / 4
"""


@pytest.mark.slow
def test_no_planted_secret_reaches_any_file(cluster, tmp_path, monkeypatch, capsys):
    user, private = cluster.user, tmp_path / "token"
    private.write_text(SECRET)
    (user.path / "keyed.py").write_text(REWARD)
    refused = planted_files(user.path)
    site = user.path / ".config/baton/site/slurm.yaml"
    site.parent.mkdir(parents=True)
    site.write_text(yaml.safe_dump({"setup": [f"export HF_TOKEN={SECRET}"]}))
    (user.path / "groups/notes.yaml").write_text(f"# api_key: {SECRET}\nunused: export HF_TOKEN={SECRET}\n")
    planted = {*files_with(SECRET, user.path)} - {site}

    sweep = user.sweep(space={"optim.lr": [1e-3, 1e-2]}, sampler="grid", objective="reward/mean", final_seeds=0)
    study = (sweep, *SMALL, *SLURM, "steps=2", "tracking.enabled=true", "run_dir=study", "--config-dir", "groups")
    study += ("reward=custom", "reward._target_=keyed.score", "reward.api_key=env:GRADER")
    user.variables |= {"GRADER": SECRET}
    assert "hardware.setup holds" in user.run(*study, code=2)
    site.write_text(yaml.safe_dump({"setup": [f"export FROM_FILE_TOKEN=$(cat {private})"]}))
    monkeypatch.chdir(user.path)
    for name, value in user.environment().items():
        monkeypatch.setenv(name, value)
    for words in [*([*study, word] for word in TYPED), *([*words, *SLURM] for words in refused)]:
        assert command(*words) == 2 and "would be stored with the run" in capsys.readouterr().err
    assert cluster.submissions() == 0

    user.variables |= {"HF_TOKEN": SECRET, "MLFLOW_TRACKING_PASSWORD": SECRET}
    user.run(*study)
    user.run("compare", "study")
    user.run("status", "study")
    runs = user.runs("study")
    assert [run.status()[0] for run in runs] == [Status.FINISHED] * 2
    assert all(Progress.load(run.path).stamp for run in runs) and (user.path / "study/compare/report.html").exists()
    assert {file.resolve() for file in files_with(SECRET, user.path)} == planted  # The snapshot links to those.
