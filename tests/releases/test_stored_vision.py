"""Runs of vision-language models that 0.1.0 stored, each with its first checkpoint and the metrics of three steps.

`images` trained a Qwen2.5-VL and its tower, with a setting of its processor. `text` trained a Qwen3.5, which 0.1.0
loaded without its vision tower, and so with other names for its weights.
"""

import tarfile
from pathlib import Path

import pytest

from orchestrator.runs.folder import RunFolder, Status
from tests.releases.record import PLACEHOLDER, relocate
from tests.runs import command, results


@pytest.mark.parametrize("name", ["images", "text"])
def test_it_goes_on_as_it_did_then(project, name):
    with tarfile.open(Path(__file__).with_name("0.1.0") / "vision.tar.xz") as archive:
        archive.extractall(project, filter="data")
    relocate(project, PLACEHOLDER, str(project))
    run = RunFolder(project / name)
    then = results(run)
    run.set_status(Status.STOPPED)
    assert command("resume", name) == 0
    assert (run.path / "checkpoints/step_000003").is_dir() and then[-1]["optim/grad_norm"] > 0
    for found, expected in zip(results(run), then, strict=True):
        assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-4)
