"""What only a GPU can show."""

import shutil

import pytest
import torch

from components.engines.native.cuda_graphs import CudaGraphs
from components.engines.spec import Native
from orchestrator.config.hardware import Hardware
from orchestrator.runs.folder import RunFolder
from orchestrator.selftest.runner import CHECKS, run
from tests.engines import assert_drawn_by_seed, forking_requests, load_policy
from tests.runs import command, train
from tests.small_models import FAST

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")]
GPU = torch.device("cuda")


@pytest.mark.parametrize("check", CHECKS)
def test_each_check_of_selftest_holds(check):
    outcome = run(CHECKS[check], Hardware("gpu", 1, "auto", "auto", None))
    if outcome.state == "skipped":
        pytest.skip(outcome.words)
    assert outcome.state == "ok", f"{outcome.words}\n{outcome.log}"


@pytest.mark.parametrize("name", FAST)
def test_replayed_steps_draw_the_tokens_that_their_seeds_pick(saved_model, name):
    policy = load_policy(saved_model(name)).place(GPU)
    engine = Native(max_sequences=40).start(policy, GPU, {256})
    for version in (0, 1):
        engine.sync(policy, version)
        assert_drawn_by_seed(saved_model(name), forking_requests(72), engine.generate(forking_requests(72)))
    assert engine.cuda_graphs.replays > 150


def test_a_step_that_cannot_be_recorded_is_computed_all_the_same(caplog):
    replay = CudaGraphs(GPU)
    found = [
        replay(lambda values: values * values.sum().item(), [torch.tensor([1.0, n])], None).tolist() for n in range(4)
    ]
    assert found == [[1 + n, n * (1 + n)] for n in range(4)]
    assert "without CUDA graphs" in caplog.text


@pytest.mark.parametrize("algo", ["ppo", "simko", "prorl", "clip_cov"])
def test_methods_with_further_needs_train(project, algo):
    on_gpu = ("hardware.accelerator=gpu", "hardware.devices=1", "hardware.precision=auto", "engine=native")
    lines = train(
        project / "run", *on_gpu, f"algo={algo}", "batch.updates=2", "fast_path.flex_attention=false"
    ).metrics()
    assert all(line["optim/grad_norm"] > 0 and line["policy/gap"] < 0.05 for line in lines[1:])


def test_a_run_goes_on_from_a_checkpoint_that_was_written_beside_a_step(project):
    on_gpu = (
        "hardware.accelerator=gpu",
        "hardware.devices=1",
        "engine=native",
        "fast_path.flex_attention=false",
        "sampling.max_tokens=12",
    )
    whole = train(project / "whole", *on_gpu, "steps=4")
    shutil.copytree(whole.path, project / "again", symlinks=True)
    shutil.rmtree(project / "again" / "checkpoints" / "step_000004")
    again = train(project / "again", *on_gpu, "steps=5")
    for ours, theirs in zip(again.metrics()[3:5], whole.metrics()[3:], strict=True):
        assert ours["optim/grad_norm"] == pytest.approx(theirs["optim/grad_norm"], rel=1e-3)


@pytest.mark.parametrize("hardware", ["hardware=gpu", "hardware.offload=true", "hardware=ddp", "hardware=fsdp"])
def test_the_rehearsal_learns(project, capfd, hardware):
    if hardware.endswith("dp") and torch.cuda.device_count() < 2:
        pytest.skip("it takes two GPUs")
    assert command("model=tiny", "data=toy", "engine=native", hardware, "run_dir=run", "tracking.enabled=false") == 0
    assert RunFolder(project / "run").metrics()[-1]["eval/pass_at_1"] > 0.7
    assert "FlexAttention cannot be used" not in capfd.readouterr().err
