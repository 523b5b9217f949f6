"""The real set-up code and a step of training, with CUDA devices."""

import pytest
import torch
from torch.distributed.tensor import DTensor

from components.engines.vllm import spec
from components.errors import RunError
from components.models import flex
from components.models.spec import ModelSpec
from components.models.tiny import tiny_tokenizer
from orchestrator.config import catalogue
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.planning.shapes import Shapes, config_of
from orchestrator.runs.folder import RunFolder
from orchestrator.training import memory
from tests.runs import command
from tests.simulated_gpu.machine import run_first_rank, simulated_gpus

SMALL = (
    *("model=tiny", "tracking.enabled=false", "hardware.precision=float32", "engine=native", "steps=1", "eval.every=0"),
    *("data.max_problems=40", "data.validation_size=0", "data.test_size=0", "batch.prompts=16", "batch.samples=2"),
    "sampling.max_tokens=4",
)
GIVEN = (*SMALL, "algo=sft")
"""With given responses no rank waits for what the others generate."""


@pytest.fixture(autouse=True)
def no_compiler(monkeypatch):
    """FlexAttention has no backward pass on a CPU, and finding that out takes seconds."""

    def kernel(*arguments, **options):
        raise NotImplementedError("no kernel")

    monkeypatch.setattr(flex, "_kernel", lambda: kernel)
    yield
    torch.backends.cuda.enable_cudnn_sdp(True)


@pytest.mark.parametrize("preset", sorted(catalogue.groups()["hardware"].keys() - {"cpu"}))
def test_every_hardware_preset_takes_a_step(project, capsys, preset):
    overrides = [*GIVEN, f"hardware={preset}"]
    hardware = compose(overrides).config["hardware"]
    with simulated_gpus(8):
        run = run_first_rank(project / "run", overrides, hardware["devices"] or 8, hardware.get("nodes", 1))
    assert run.metrics()[-1]["step"] == 1 and run.metrics()[-1]["optim/grad_norm"] > 0
    assert "H100" in capsys.readouterr().out


def test_a_rank_that_is_shown_only_its_own_gpu_takes_a_step(project):
    with simulated_gpus(1):
        run = run_first_rank(project / "run", [*GIVEN, "hardware=slurm", "hardware.devices=4"], 4)
    assert run.status()[0] == "finished"


@pytest.mark.parametrize("ranks", [1, 2])
def test_offloaded_weights_and_moments_are_never_moved_to_the_gpu(project, ranks):
    with simulated_gpus(ranks) as gpu:
        run_first_rank(project / "run", [*GIVEN, "hardware=fsdp", "hardware.offload=true"], ranks)
    assert gpu.moved and not any(isinstance(tensor, DTensor) for tensor in gpu.moved)


def test_a_run_on_one_gpu_outlives_a_kernel_that_fails_and_leaves_cudnn_out(project, capsys):
    with simulated_gpus():
        assert command(*SMALL, "reward=random", "verifier=exact", "hardware=gpu", "run_dir=run") == 0
    assert RunFolder(project / "run").metrics()[-1]["policy/gap"] < 1e-4
    assert "FlexAttention cannot be used here (NotImplementedError: no kernel)" in capsys.readouterr().err
    assert not torch.backends.cuda.cudnn_sdp_enabled()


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
