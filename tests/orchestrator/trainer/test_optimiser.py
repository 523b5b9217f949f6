import copy
import json
import math

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

from components.models import lora
from components.models.hidden_matrices import hidden_weights
from components.models.spec import Lora, ModelSpec
from components.optimizers.spec import AdamW, AdamW8bit, Muon
from orchestrator.config.settings import Optim
from orchestrator.runs.formats import FORMAT_VERSION, MANIFEST
from orchestrator.runs.tensors import load_tensors, save_tensors
from orchestrator.trainer.optimiser import Optimiser
from orchestrator.trainer.ranks import Ranks
from tests.families import family_model
from tests.runs import SHARD, assert_resumes, forks, train

METHODS = {"adamw_8bit": AdamW8bit(), "muon": Muon()}
SHAPES = {"matrix": (5, 300), "one_row": (1, 256), "experts": (3, 4, 40), "embedding": (3, 256), "bias": (3, 4)}
HIDDEN = {"matrix", "one_row", "experts"}


def optimiser(weights, method, **settings):
    usual = {"lr": 0.1, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.0, "max_grad_norm": None}
    optim = Optim(**usual | settings, warmup=0, schedule="constant", final_lr_share=0.0)
    return Optimiser(weights, optim, Ranks.alone(torch.device("cpu")), fused=True, method=method, hidden=HIDDEN)


def drawn(seed):
    generator = torch.Generator().manual_seed(seed)
    return {name: torch.randn(shape, generator=generator) for name, shape in SHAPES.items()}


def stepped(method, seeds, place=lambda tensor: tensor, restart_at=None, **settings):
    weights = {name: nn.Parameter(place(tensor)) for name, tensor in drawn(0).items()}
    own = optimiser(weights, method, **settings)
    for seed in seeds:
        for name, gradient in drawn(seed).items():
            weights[name].grad = place(gradient)
        if seed == restart_at:
            own.restart()
            for name, tensor in drawn(0).items():
                weights[name].data.copy_(tensor)
        own.step()
    return weights, own


def test_muon_takes_the_step_of_its_formula_for_each_expert_alone():
    weight = nn.Parameter(torch.ones(2, 2, 4))
    weight.grad = torch.zeros(2, 2, 4)
    weight.grad[0, 0, 0], weight.grad[0, 1, 1], weight.grad[1, 0, 3] = 3.0, -4.0, 1e-3
    optimiser({"experts": weight}, Muon(), weight_decay=0.5).step()

    def newton_schulz(value):
        for _ in range(5):
            value = 3.4445 * value - 4.775 * value**3 + 2.0315 * value**5
        return value

    # The singular values are 3/5 and 4/5 of the first expert's norm, and all of the second's.
    update = torch.zeros(2, 2, 4)
    update[0, 0, 0], update[0, 1, 1], update[1, 0, 3] = newton_schulz(0.6), -newton_schulz(0.8), newton_schulz(1.0)
    expected = (1 - 0.1 * 0.5) - 0.1 * 0.2 * math.sqrt(4) * update
    torch.testing.assert_close(weight.data, expected, atol=0.003, rtol=0)  # The iteration runs in bfloat16.


def test_8_bit_adamw_follows_adamw_with_a_quarter_of_its_state():
    (exact, _), (rounded, own) = (stepped(method, range(1, 9), weight_decay=0.1) for method in (AdamW(), AdamW8bit()))
    for name, start in drawn(0).items():
        error = (rounded[name] - exact[name]).norm() / (exact[name] - start).norm()
        assert 0 < error < 0.03 if name in HIDDEN else error == 0
    state = [tensor for name, tensor in own.state().items() if name.startswith("one_row/exp")]
    assert sum(tensor.nbytes for tensor in state) == 2 * (256 + 4) == 256 * AdamW8bit().state_bytes()


@pytest.mark.parametrize("name", METHODS)
def test_a_restart_forgets_all_earlier_steps(name):
    restarted, _ = stepped(METHODS[name], (1, 2, 3, 4), restart_at=3)
    torch.testing.assert_close(restarted, stepped(METHODS[name], (3, 4))[0], atol=0, rtol=0)


@pytest.mark.parametrize(
    ("name", "moment", "share"), [("muon", "momentum_buffer", 0.05), ("adamw_8bit", "exp_avg_absmax", 0.1)]
)
def test_the_gradient_is_clipped_for_hidden_matrices_too(name, moment, share):
    weight = nn.Parameter(torch.zeros(1, 256))
    own = optimiser({"matrix": weight}, METHODS[name], max_grad_norm=2.0)
    weight.grad = torch.ones(1, 256)
    assert own.step() == 16
    assert own.state()[f"matrix/{moment}"].max().item() == pytest.approx(share * 2 / 16)
    before = copy.deepcopy([weight, own.state()])
    weight.grad = torch.full((1, 256), math.nan)
    own.step()
    torch.testing.assert_close([weight, own.state()], before, atol=0, rtol=0)


def test_hidden_weights_are_matrices_of_the_blocks_and_their_adapters():
    model = family_model("gpt_oss")
    own = {name.removeprefix("model.layers.0.") for name in hidden_weights(model) if "layers.1." not in name}
    assert own == {*(f"self_attn.{x}_proj.weight" for x in "qkvo"), "mlp.experts.gate_up_proj", "mlp.experts.down_proj"}
    lora.add_adapter(model, ModelSpec("base", lora=Lora(2, modules_to_save=["lm_head"])), seed=0)
    trained = {name for name, weight in model.named_parameters() if weight.requires_grad}
    assert trained - hidden_weights(model) == {"lm_head.modules_to_save.default.weight"}


def _step_on_two_ranks(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    for name, method in METHODS.items():
        weights, own = stepped(
            method, (1, 2, 3), lambda tensor: distribute_tensor(tensor, mesh, [Shard(0)]), weight_decay=0.1
        )
        save_tensors({name: weights | own.state()}, folder / name, rank)
    torch.distributed.destroy_process_group()


@pytest.mark.slow
def test_two_ranks_take_the_steps_of_one_and_save_a_state_that_one_reads(tmp_path):
    processes = [forks.Process(target=_step_on_two_ranks, args=(rank, tmp_path)) for rank in (0, 1)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(120)
        assert process.exitcode == 0
    for name, method in METHODS.items():
        (weights, own), (read, empty) = stepped(method, (1, 2, 3), weight_decay=0.1), stepped(method, ())
        (tmp_path / name / MANIFEST).write_text(json.dumps({"format_version": FORMAT_VERSION}))
        load_tensors({name: read | empty.state()}, tmp_path / name)
        torch.testing.assert_close(read | empty.state(), weights | own.state(), atol=0, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("hardware", [(), ("hardware=fsdp", "hardware.devices=2")], ids=["one", "sharded"])
@pytest.mark.parametrize(("name", "kind"), [("muon", "momentum_buffer"), ("adamw_8bit", "exp_avg_absmax")])
def test_a_run_resumes_exactly(name, kind, hardware, tmp_path):
    run = train(tmp_path / "run", f"optimizer={name}", *hardware)
    state = load_file(next(run.path.glob(f"checkpoints/*/{SHARD}")))
    assert state[f"policy/model.layers.0.mlp.down_proj.weight/{kind}"].any()
    assert_resumes(run)
