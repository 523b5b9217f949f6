"""The figure of `plan` for the update, against the peak that is tracked at the model's real size."""

import contextlib
import json

import pytest
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore
from transformers import AutoConfig

from components.models.spec import ModelSpec
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.planning.shapes import config_of
from tests.runs import command
from tests.simulated_gpu.machine import Collectives
from tests.simulated_gpu.peak_memory import tracked_peak

LORA, KEPT = "model.lora.rank=16", "model.gradient_checkpointing=false"
SLOW = [
    "model=qwen3-0.6b",
    f"model=qwen3-0.6b {LORA}",
    f"model=qwen3-1.7b {LORA}",
    "model=qwen3-1.7b",
    "model=qwen3-8b",
    f"model=qwen3-8b {LORA}",
    f"model=qwen2.5-1.5b {KEPT} {LORA}",
    "model=qwen3-1.7b fast_path.enabled=false",
    f"model=qwen3-0.6b fast_path.enabled=false {KEPT} {LORA}",
    "model=qwen3-0.6b algo/regularisers=[entropy]",
    "model=qwen3-8b hardware=node",
    f"model=qwen3-8b hardware=node {LORA}",
]


@contextlib.contextmanager
def one_rank_of(ranks):
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=ranks)
    try:
        yield
    finally:
        dist.destroy_process_group()


def planned(capsys, overrides):
    assert command("plan", *overrides, "--gpu", "h100", "--json") == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    "typed", [f"model=qwen2.5-0.5b {KEPT}", *(pytest.param(each, marks=pytest.mark.slow) for each in SLOW)]
)
def test_the_update_takes_what_was_planned(capsys, typed):
    overrides = ["engine=native", *typed.split()]
    plan = planned(capsys, overrides)
    settings = plan["settings"]
    ranks = settings["hardware.devices"] * settings["hardware.nodes"]
    with one_rank_of(ranks):
        peak = tracked_peak(check(compose(overrides).config), [settings["batch.max_tokens"] // 8] * 8, ranks) / 1e9
    print(f"{typed}: planned {plan['update_gb']:.2f} GB, tracked {peak:.2f} GB")
    assert plan["update_gb"] == pytest.approx(peak, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("more", ["", LORA, KEPT])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [("qwen3_moe", {"num_key_value_heads": 4, "head_dim": 128}), ("qwen3_5_text", {"vocab_size": 151_936})],
)
def test_so_it_does_with_experts_or_recurrent_layers(tmp_path, capsys, kind, settings, more):
    """Four layers at the widths of Qwen3-30B-A3B and of Qwen3.5-9B, on one rank of 8."""
    AutoConfig.for_model(kind, num_hidden_layers=4, **settings).save_pretrained(tmp_path)
    overrides = ["model=qwen3-8b", f"model.path={tmp_path}", "engine=native", "hardware=node", *more.split()]
    plan = planned(capsys, overrides)
    with one_rank_of(8):
        peak = tracked_peak(check(compose(overrides).config), [2048] * 8, 8) / 1e9
    print(f"{kind} {more}: planned {plan['update_gb']:.2f} GB, tracked {peak:.2f} GB")
    assert plan["update_gb"] == pytest.approx(peak, rel=0.15)


@pytest.mark.parametrize("ranks", [8, 64])
def test_one_rank_of_many_gathers_each_block_twice_and_reduces_it_once(tmp_path, capsys, ranks):
    """Two layers at Qwen3-8B's widths. The unit of embedding and head takes 4.98 GB in float32, and a block 0.77."""
    config = config_of(ModelSpec("Qwen/Qwen3-8B"))
    config.num_hidden_layers, config.layer_types = 2, config.layer_types[:2]
    config.save_pretrained(tmp_path)
    overrides = [
        "model=qwen3-8b",
        f"model.path={tmp_path}",
        "engine=native",
        "hardware=nodes",
        f"hardware.nodes={ranks // 8}",
    ]
    with one_rank_of(ranks), Collectives() as collectives:
        peak = tracked_peak(check(compose(overrides).config), [2048] * 8, ranks)
    moved = {name: sorted(round(size / 1e9, 2) for size in sizes) for name, sizes in collectives.sizes.items()}
    assert moved == {"allgather_base": [0.39] * 4 + [2.49] * 2, "reduce_scatter_base": [0.77] * 2 + [4.98]}
    assert planned(capsys, overrides)["update_gb"] == pytest.approx(peak / 1e9, rel=0.15)
