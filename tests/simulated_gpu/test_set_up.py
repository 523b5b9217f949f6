"""The real set-up code and a step of training, with CUDA devices."""

import pytest
import torch
from torch.distributed.tensor import DTensor

from components.models import deferred
from components.models.fast import flex
from orchestrator.config import catalogue
from orchestrator.config.compose import compose
from orchestrator.runs.folder import RunFolder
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


@pytest.mark.parametrize("hardware", ["hardware=ddp", "hardware.replicas=2"])
def test_weights_go_from_their_files_to_the_gpu_one_by_one(project, saved_model, monkeypatch, hardware):
    unread, read = [], deferred.read_weights

    def noting(model, device):
        unread.append(all(weight.is_meta for weight in model.parameters()))
        read(model, device)

    monkeypatch.setattr(deferred, "read_weights", noting)
    with simulated_gpus(2):
        run = run_first_rank(project / "run", [*GIVEN, f"model.path={saved_model('llama')}", hardware], 2)
    assert unread == [True] and run.metrics()[-1]["optim/grad_norm"] > 0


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
