"""The experts of a mixture-of-experts layer as two grouped matrix products, in the compute precision.

transformers multiplies in the precision of the weights, which is float32 for those that are trained.
"""

import functools
from typing import Any

import torch
from torch import Tensor, nn

from components.utils.devices import autocast_dtype


def expert_modules(model: nn.Module) -> dict[str, Any]:
    """By name, the modules that hold all experts of a layer in one tensor, as transformers' own MoE models do."""
    return {name: each for name, each in model.named_modules() if {"has_gate", "is_transposed"} <= vars(each).keys()}


def use_grouped_experts(model: nn.Module) -> None:
    for experts in expert_modules(model).values():
        experts.forward = functools.partial(_grouped, experts)


def _grouped(experts: Any, states: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
    """`states` is (tokens, width). `chosen` and `weights` are (tokens, experts per token)."""
    numbers, order = chosen.flatten().sort(stable=True)
    ends = torch.searchsorted(numbers, torch.arange(experts.num_experts, device=numbers.device), right=True).int()
    rows = states.to(autocast_dtype(states)).index_select(0, order // chosen.shape[1])
    rows = _product(experts, "gate_up_proj" if experts.has_gate else "up_proj", rows, numbers, ends)
    rows = experts._apply_gate(rows) if experts.has_gate else experts.act_fn(rows)
    rows = _product(experts, "down_proj", rows, numbers, ends).index_select(0, order.argsort())
    return (rows.unflatten(0, chosen.shape) * weights[:, :, None].to(rows.dtype)).sum(dim=1).to(states.dtype)


def _product(experts: Any, name: str, rows: Tensor, numbers: Tensor, ends: Tensor) -> Tensor:
    """Each row times its expert's matrix. The rows are sorted by expert, and `ends` says where each expert's end."""
    weight = getattr(experts, name).to(rows.dtype)
    output: Tensor = torch._grouped_mm(rows, weight if experts.is_transposed else weight.mT, offs=ends)
    if experts.has_bias:
        output = output + getattr(experts, f"{name}_bias").index_select(0, numbers).to(rows.dtype)
    return output
