"""What only a GPU can show."""

import pytest
import torch

from components.engines.base import Decoding, Request
from components.engines.spec import Native
from components.models.policy import Policy
from components.models.prefix_tree import why_not_flex
from components.models.spec import ModelSpec
from orchestrator.runs.folder import RunFolder
from tests.episodes import episode, random_groups
from tests.runs import command
from tests.small_models import FAST, assert_same_gradients

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_flex_attention_agrees_with_the_blockwise_computation(dtype):
    assert why_not_flex(torch.device("cuda"), dtype, heads=16, key_heads=8, width=128) is None


@pytest.mark.parametrize("name", FAST)
def test_the_fast_path_and_the_engine_agree_with_the_plain_computation(saved_model, name):
    fast, plain = (
        Policy.load(ModelSpec(str(saved_model(name))), torch.float32, 0, fast=on).place(torch.device("cuda"))
        for on in (True, False)
    )
    episodes = [each for group in random_groups([[0] * 6] * 3, prompt_length=300) for each in group.episodes]
    for policy in (fast, plain):
        policy(episodes).sum().backward()
    assert_same_gradients(*({name: weight.grad for name, weight in each.trainable().items()} for each in (fast, plain)))

    engine = Native().start(fast, torch.device("cuda"), range(240, 257))
    engine.load_weights(fast.serving_weights(), version=0)
    for done in engine.generate([Request((1, 2, 3), seed, Decoding(12)) for seed in range(8)]):
        assert plain([episode((1, 2, 3), done.tokens)]).tolist() == pytest.approx(done.logprobs, abs=1e-3)


@pytest.mark.parametrize("hardware", ["hardware=gpu", "hardware.offload=true", "hardware=ddp", "hardware=fsdp"])
def test_the_rehearsal_learns(project, capfd, hardware):
    if hardware.endswith("dp") and torch.cuda.device_count() < 2:
        pytest.skip("it takes two GPUs")
    assert command("model=tiny", "data=toy", "engine=native", hardware, "run_dir=run", "tracking.enabled=false") == 0
    assert RunFolder(project / "run").metrics()[-1]["eval/pass_at_1"] > 0.7
    assert "FlexAttention cannot be used" not in capfd.readouterr().err
