"""The experts of a mixture-of-experts layer as grouped matrix products, in the compute precision.

transformers multiplies in the precision of the weights, which is float32 for those that are trained. And PEFT adds an
adapter to the experts' weights, where bfloat16 rounds most of it away. Here an adapter is two more grouped products.
"""

import functools
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from components.models.moe.grouped_products import Groups, grouped_linear, linear_one_by_one
from components.utils.devices import autocast_dtype


class ExpertAdapter(nn.Module):
    """LoRA on one matrix of every expert. `down` is (experts, rank, inputs), and `up` is (experts, outputs, rank)."""

    def __init__(self, experts: int, outputs: int, inputs: int, rank: int, scale: float) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)  # As PEFT draws it.
        self.down = nn.Parameter(torch.empty(experts, rank, inputs, dtype=torch.float32).uniform_(-bound, bound))
        self.up = nn.Parameter(torch.zeros(experts, outputs, rank, dtype=torch.float32))
        self.scale = scale
        self.enabled = True


def expert_modules(model: nn.Module) -> dict[str, Any]:
    """By name, the modules that hold all experts of a layer in one tensor, as transformers' own MoE models do."""
    return {name: each for name, each in model.named_modules() if {"has_gate", "is_transposed"} <= vars(each).keys()}


def matrix_names(experts: Any) -> tuple[str, str]:
    return "gate_up_proj" if experts.has_gate else "up_proj", "down_proj"


def use_grouped_experts(model: nn.Module) -> None:
    for experts in expert_modules(model).values():
        experts.forward = functools.partial(_forward, experts, grouped_linear)


def use_own_forward(experts: Any) -> None:
    """Replace transformers' forward pass, which knows of no adapter, by a loop, unless the experts are grouped."""
    if "forward" not in vars(experts):
        experts.forward = functools.partial(_forward, experts, linear_one_by_one)


def set_adapter(experts: Any, matrix: str, adapter: Any) -> None:
    """Put an `ExpertAdapter`, or any object with its attributes, beside the named matrix. None removes it."""
    setattr(experts, f"lora_{matrix}", adapter)
    use_own_forward(experts)


def _forward(experts: Any, linear: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    """`hidden_states` is (tokens, width). The chosen experts and their weights are (tokens, experts per token)."""
    tokens, per_token = top_k_index.shape
    numbers, order = top_k_index.flatten().sort(stable=True)
    ends = torch.searchsorted(numbers, torch.arange(experts.num_experts, device=numbers.device), right=True).int()
    groups, inverse = Groups(numbers, ends, largest=tokens), order.argsort()
    first, second = matrix_names(experts)
    rows = _Reorder.apply(hidden_states.to(autocast_dtype(hidden_states)), order, inverse, per_token)
    rows = _project(experts, first, rows, groups, linear)
    activated = experts._apply_gate(rows) if experts.has_gate else experts.act_fn(rows)
    rows = _project(experts, second, activated.to(rows.dtype), groups, linear)
    if getattr(experts, "has_post_expert_norm", False):
        rows = experts._apply_post_expert_norm(rows, numbers)
    rows = _Reorder.apply(rows, inverse, order, 1).unflatten(0, (tokens, per_token))
    mixed: Tensor = (rows * top_k_weights[:, :, None].to(rows.dtype)).sum(dim=1)
    return mixed.to(hidden_states.dtype)


def _project(experts: Any, matrix: str, rows: Tensor, groups: Groups, linear: Any) -> Tensor:
    output: Tensor
    if packed := getattr(experts, f"packed_{matrix}", None):  # A matrix in 4 bits.
        output = packed.multiply(rows, functools.partial(linear, groups=groups), transposed=experts.is_transposed)
    else:
        output = linear(rows, getattr(experts, matrix), groups, transposed=experts.is_transposed)
    if experts.has_bias:
        output = output + embedding(groups.numbers, getattr(experts, f"{matrix}_bias")).to(rows.dtype)
    adapter = getattr(experts, f"lora_{matrix}", None)
    if adapter is not None and adapter.enabled:
        output = output + linear(linear(rows, adapter.down, groups) * adapter.scale, adapter.up, groups)
    return output


class _Reorder(torch.autograd.Function):
    """Repeats each row `copies` times, and puts the copies in the given order.

    The gradient of plain indexing is summed with atomic additions on a GPU, in an order that differs from run to run.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, order: Tensor, inverse: Tensor, copies: int) -> Tensor:
        ctx.save_for_backward(inverse)
        ctx.copies = copies
        return rows.index_select(0, order // copies)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad = grad.index_select(0, ctx.saved_tensors[0])
        if ctx.copies > 1:
            grad = grad.unflatten(0, (-1, ctx.copies)).sum(dim=1)
        return grad, None, None, None
