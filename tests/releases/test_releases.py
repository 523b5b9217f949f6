"""What a release offered keeps working, and what it stored keeps opening."""

import json
import pkgutil
import shutil
import tarfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.migrations import upgraded
from tests.releases.record import PLACEHOLDER, relocate
from tests.releases.surface import offered
from tests.runs import command, results

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/surface.txt"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@pytest.fixture
def stored(release, project):
    with tarfile.open(release / "stored.tar.xz") as archive:
        archive.extractall(project, filter="data")
    relocate(project, PLACEHOLDER, str(project))
    return project


def test_nothing_that_its_docs_showed_is_gone(release):
    assert sorted(set((release / "surface.txt").read_text().splitlines()) - offered()) == []


def test_every_target_that_its_configs_name_is_found(release):
    for name in (release / "targets.txt").read_text().split():
        assert callable(pkgutil.resolve_name(upgraded({"_target_": name})["_target_"]))


def test_its_run_goes_on_from_a_checkpoint_as_it_did_then(stored):
    then, now = RunFolder(shutil.copytree("run", stored / "then")), RunFolder(stored / "run")
    shutil.rmtree(now.path / "checkpoints" / "step_000004")
    shutil.rmtree(now.model_dir)
    now.set_status(Status.STOPPED)
    assert command("resume", "run") == 0
    for found, expected in zip(results(now), results(then), strict=True):
        # Another processor or torch rounds differently.
        assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-4)
    weights = [load_file(run.model_dir / "model.safetensors") for run in (now, then)]
    torch.testing.assert_close(*weights, rtol=0, atol=1e-3)


def test_its_checkpoint_is_exported_and_starts_another_run_from_the_stored_config(stored):
    assert command("export", "run/checkpoints/step_000004", "exported") == 0
    found = AutoModelForCausalLM.from_pretrained("exported").state_dict()
    assert all(found[name].equal(weight) for name, weight in load_file("run/model/model.safetensors").items())
    assert command("run/config.yaml", "model.path=run/checkpoints/step_000002", "steps=1", "run_dir=next") == 0


@pytest.mark.integration
def test_its_study_keeps_its_trials_and_takes_another(stored):
    before = {run.path: run.metrics() for run in RunFolder.find(stored / "study")}
    assert command("resume", "study", "sweep.trials=3") == 0
    after = {run.path: run.metrics() for run in RunFolder.find(stored / "study")}
    assert (len(before), len(after)) == (2, 3) and all(after[path] == lines for path, lines in before.items())


def test_its_recipe_runs_no_stage_again_and_all_of_it_is_compared(stored, capsys):
    before = {run.path: run.metrics() for run in RunFolder.find(stored / "recipe")}
    assert command("resume", "recipe") == 0
    assert "/model" not in capsys.readouterr().out  # Its last stage only evaluates.
    assert {run.path: run.metrics() for run in RunFolder.find(stored / "recipe")} == before and len(before) == 2
    for name in ("run", "study", "recipe"):
        capsys.readouterr()
        assert command("status", name) == 0 and "finished" in capsys.readouterr().out
    assert command("compare", "run", "study") == 0
    assert "winner" in json.loads(Path("run/compare/comparison.json").read_text())
