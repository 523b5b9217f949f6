"""One rank of 32 at Qwen3-32B's shape: its main memory, and what it sends. `plan` has to agree."""

import json
import math
import struct
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from components.models import deferred
from components.models.policy import Policy
from components.models.shape import Shape
from components.models.spec import ModelSpec
from components.models.weight_files import plan_files
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.planning.shapes import config_of
from orchestrator.trainer.checkpoint import Writer
from tests.resident_memory import peak_bytes, resident_bytes
from tests.runs import forks
from tests.simulated_gpu.machine import Collectives
from tests.simulated_gpu.peak_memory import mesh_of, tracked_peak, with_fake_weights, without_weights
from tests.simulated_gpu.test_peak_memory import one_rank_of, planned

pytestmark = pytest.mark.slow

CPU, WEIGHTS = torch.device("cpu"), 32_762_123_264
RUN = ["model=qwen3-32b", "hardware=nodes", "hardware.nodes=4", "engine=vllm", "engine.tensor_parallel=4"]


def save_zeros(folder):
    """The 66 GB of a bfloat16 checkpoint, as sparse files that take no room."""
    model, places = Shape.of(config_of(ModelSpec("Qwen/Qwen3-32B"))).model, {}
    model.config.save_pretrained(folder)
    for file in plan_files(model):
        header, end = {"__metadata__": {"format": "pt"}}, 0
        for name in file.weights:
            shape, places[name] = model.get_parameter(name).shape, file.name
            header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [end, end := end + 2 * math.prod(shape)]}
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        with (folder / file.name).open("wb") as stream:
            stream.write(struct.pack("<Q", len(text)) + text)
            stream.truncate(stream.tell() + end)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))


def _load_first_shard(folder):
    with one_rank_of(32):
        shard = deferred.Shard(0, 32, lambda own: [own])
        policy = Policy.load(ModelSpec(str(folder)), torch.bfloat16, 0, shard=shard).place(CPU, mesh=mesh_of(32))
        on_gpu = sum(weight.to_local().nbytes for weight in policy.parameters() if not weight.is_meta)
        (folder / "found.json").write_text(json.dumps([on_gpu, peak_bytes(), resident_bytes() - on_gpu]))


def test_a_node_needs_under_150_gb_to_load_and_to_save(tmp_path, capsys):
    save_zeros(tmp_path)
    (process := forks.Process(target=_load_first_shard, args=(tmp_path,))).start()
    process.join(400)
    for file in tmp_path.glob("*.safetensors"):
        file.unlink()
    on_gpu, loading, afterwards = json.loads((tmp_path / "found.json").read_text())
    assert on_gpu == 4 * WEIGHTS // 32

    job, mode = check(compose(RUN).config, runs_here=False), FakeTensorMode(allow_non_fake_inputs=True)
    policy, held = with_fake_weights(without_weights(job), mode, CPU), 0
    with one_rank_of(32):
        mesh = mesh_of(32)
        with mode:
            loaded = SimpleNamespace(policy=policy.place(CPU, mesh=mesh))
            for rank in range(8):
                writer = Writer({}, loaded, SimpleNamespace(rank=rank, size=32, device=CPU), job.hardware)
                held += sum(weight.nbytes for weight in writer.gather_own_weights().values())
            with Collectives() as collectives:
                assert {weight.dtype for _, weight in policy.serving_weights()} == {torch.bfloat16}
    assert sum(map(sum, collectives.sizes.values())) <= 2 * WEIGHTS

    plan = planned(capsys, RUN)
    print(
        f"A node loading: {8 * loading / 1e9:.1f} GB, of which {8 * on_gpu / 1e9:.1f} would be on its GPUs. "
        f"Saving: {(8 * afterwards + held) / 1e9:.1f} GB, {held / 1e9:.1f} of them weights. "
        f"Planned: {plan['host_gb']} GB, as {plan['parts']['host']}"
    )
    assert max(8 * loading, 8 * afterwards + held) <= plan["host_gb"] * 1e9 < 150e9
    assert plan["parts"]["host"]["a checkpoint as it is written"] == pytest.approx(held / 1e9, rel=0.2)


def test_fsdp_moves_8_bytes_a_weight_in_a_micro_batch(capsys):
    plan = planned(capsys, RUN)
    with one_rank_of(32), Collectives() as collectives:
        peak = tracked_peak(check(compose(RUN).config, runs_here=False), [2048] * 8, 32) / 1e9
    moved = {name: sum(sizes) / WEIGHTS for name, sizes in collectives.sizes.items()}
    print(f"Bytes a weight: {moved}. The update: planned {plan['update_gb']:.2f} GB, tracked {peak:.2f} GB")
    assert moved == {"allgather_base": 4, "reduce_scatter_base": 4} and plan["traffic_bytes_per_weight"] == 8
    assert plan["update_gb"] == pytest.approx(peak, rel=0.15)
