import copy

import pytest
import torch
from transformers import AutoModelForCausalLM

from components.models.moe.experts import ExpertAdapter, expert_modules, set_adapter, use_grouped_experts
from components.models.moe.grouped_products import Groups, grouped_linear, linear_one_by_one, padded_product
from tests.families import family_config

GROUPS = Groups(numbers=torch.tensor([0, 0, 2]), ends=torch.tensor([2, 2, 3], dtype=torch.int32), largest=2)
ROWS = torch.tensor([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
WEIGHT = torch.tensor([[[1.0, 0.0]], [[9.0, 9.0]], [[1.0, -2.0]]])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("linear", [grouped_linear, linear_one_by_one])
def test_each_row_meets_its_own_expert_at_any_width(linear, dtype):
    rows, weight = ROWS.to(dtype, copy=True).requires_grad_(), WEIGHT.clone().requires_grad_()
    for passes in (1, 2):  # The second adds to the gradient in place.
        output = linear(rows, weight, GROUPS)
        output.sum().backward()
        assert output.tolist() == [[1], [3], [5 - 12]]
        assert (weight.grad / passes).tolist() == [[[1 + 3, 2 + 4]], [[0, 0]], [[5, 6]]]
        assert (rows.grad / passes).tolist() == [[1, 0], [1, 0], [1, -2]]


def test_the_product_for_cuda_graphs_is_the_same():
    assert padded_product(ROWS, WEIGHT.mT, GROUPS).tolist() == [[1], [3], [5 - 12]]


def experts_of(family):
    config = family_config(family)
    config.intermediate_size = config.moe_intermediate_size = 13
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config, experts_implementation="eager")
    experts = next(iter(expert_modules(model).values()))
    for weight in experts.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    return experts, torch.randn(7, 64), *reversed(torch.rand(7, 6).topk(3))  # Two experts get no token.


@pytest.mark.parametrize("family", ["qwen3_moe", "gpt_oss"])
def test_grouped_experts_give_the_output_and_the_gradients_of_transformers_loop(family):
    plain, states, chosen, weights = experts_of(family)
    grouped = copy.deepcopy(plain)
    use_grouped_experts(grouped)
    results = []
    for experts in (plain, grouped):
        inputs = states.clone().requires_grad_(), weights.clone().requires_grad_()
        for _ in range(2):
            output = experts(inputs[0], chosen, inputs[1])
            output.square().sum().backward()
        results.append([output, *(each.grad for each in (*inputs, *experts.parameters()))])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_an_update_too_small_for_bfloat16_weights_still_changes_the_output():
    experts, _, chosen, _ = experts_of("qwen3_moe")
    experts.down_proj.data.fill_(1.0)[:, :, ::2] = -1.0
    experts.gate_up_proj.data.fill_(0.25)  # All 13 activations are equal, so with the last one dropped they cancel.
    experts.gate_up_proj.data[:, -1] = 0.0
    adapter = ExpertAdapter(8, 64, 13, rank=1, scale=1.0)
    adapter.down.data.fill_(1.0)
    adapter.up.data.fill_(2**-10)  # In bfloat16, 1 + 2**-10 is 1.
    set_adapter(experts.bfloat16(), "down_proj", adapter)
    use_grouped_experts(experts)
    output = experts(torch.ones(7, 64).bfloat16(), chosen, torch.ones(7, 3))
    assert output.unique().tolist() == [3 * 12 * 16 * 16 * 2**-10]  # 3 experts, 12 activations of silu(16) * 16.
