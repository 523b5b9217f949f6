"""What a run on an H100 works out before its weights load."""

import pytest

from components.engines.vllm import spec
from components.errors import RunError
from components.models.spec import ModelSpec
from components.models.tiny import tiny_tokenizer
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.controller import memory
from orchestrator.planning.shapes import Shapes, config_of
from tests.runs import command
from tests.simulated_gpu.machine import simulated_gpus


@pytest.fixture
def without_weights(project, monkeypatch):
    """A folder with Qwen3-8B's config alone, on a machine with ample main memory."""
    config_of(ModelSpec("Qwen/Qwen3-8B")).save_pretrained(project / "large")
    tiny_tokenizer().save_pretrained(project / "large")
    monkeypatch.setattr(memory, "host_memory", lambda: 10**12)
    return (
        "model=qwen3-8b",
        "model.path=large",
        "data=toy",
        "reward=exact",
        "hardware=gpu",
        "engine=native",
        "tracking.enabled=false",
    )


def test_a_run_that_cannot_fit_is_refused_before_its_weights_load_with_settings_that_do(without_weights, capsys):
    def error_of(name, *more):
        with simulated_gpus():
            assert command(*without_weights, *more, f"run_dir={name}") != 0
        return capsys.readouterr().err

    refusal = error_of("refused")
    assert "131.1 GB for weights and optimiser" in refusal and "cannot be loaded" not in refusal
    assert "or with:\n  model.lora.rank=16\n" in refusal and "guard.check_memory=false" in refusal
    assert "cannot be loaded" in error_of("advised", "model.lora.rank=16")
    assert "cannot be loaded" in error_of("insisted", "guard.check_memory=false")


def test_vllm_is_started_with_what_the_trainer_leaves(project, monkeypatch):
    """Of Qwen3-1.7B, whose training state takes 27.5 of the 85.5 GB."""
    started = []

    def start(spec, *arguments):
        started.append(spec.gpu_share)
        raise RunError("That is all.")

    large = Shapes.of(check(compose(["model=qwen3-1.7b"]).config))
    monkeypatch.setattr(Shapes, "of", lambda job: large)
    monkeypatch.setattr(memory, "host_memory", lambda: 10**12)
    monkeypatch.setattr(spec, "installed_version", lambda: "0.32.0")
    monkeypatch.setattr(spec.Vllm, "start", start)
    with simulated_gpus():
        command("model=tiny", "data=toy", "reward=exact", "hardware=gpu", "tracking.enabled=false")
    assert 0.5 < started[0] < (85.5 - 27.5) / 85.5
