"""Two runs that 0.1.0 stored from two ranks under FSDP2.

`run` has a critic, a moving reference and responses that are carried over. `reward_model` has a scoring head.
"""

import shutil
import tarfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from orchestrator.runs.folder import RunFolder, Status
from tests.releases.record import PLACEHOLDER, relocate
from tests.runs import command, results


@pytest.fixture
def stored(project):
    with tarfile.open(Path(__file__).with_name("0.1.0") / "sharded.tar.xz") as archive:
        archive.extractall(project, filter="data")
    relocate(project, PLACEHOLDER, str(project))
    return project


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow), pytest.param(3, marks=pytest.mark.slow)])
def test_it_goes_on_as_it_did_then_on_any_number_of_ranks(stored, ranks):
    then, now = RunFolder(shutil.copytree("run", stored / "then")), RunFolder(stored / "run")
    shutil.rmtree(now.path / "checkpoints" / "step_000004")
    shutil.rmtree(now.model_dir)
    now.set_status(Status.STOPPED)
    assert command("resume", "run", f"hardware.devices={ranks}") == 0
    for found, expected in zip(results(now), results(then), strict=True):
        assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-4)
    torch.testing.assert_close(
        *(load_file(run.model_dir / "model.safetensors") for run in (now, then)), rtol=0, atol=1e-4
    )
    assert command("compare", "run", "then") == 0


@pytest.mark.parametrize("name", ["run", "reward_model"])
def test_its_checkpoint_exports_the_model_that_it_did_then(stored, name):
    assert command("export", name, "exported") == 0
    found, expected = (load_file(Path(folder, "model.safetensors")) for folder in ("exported", f"{name}/model"))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
