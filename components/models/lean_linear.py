"""A linear layer that keeps no low-precision copy of its weight between the forward and the backward pass.

Autocast keeps one, which over a whole model is half its size again. Casting once more is cheap next to multiplying.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


def use_lean_linears(model: nn.Module) -> None:
    for module in model.modules():
        if type(module) is nn.Linear and module.weight.dtype == torch.float32:
            module.__class__ = _LeanLinear


class _LeanLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        dtype = torch.get_autocast_dtype(input.device.type)
        output: Tensor = _Multiply.apply(input.to(dtype), self.weight, self.bias)
        return output


class _Multiply(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return linear(inputs, weight.to(inputs.dtype), None if bias is None else bias.to(inputs.dtype))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        for_inputs, for_weight, for_bias = ctx.needs_input_grad
        rows = grad.flatten(0, -2)
        return (
            grad @ weight.to(grad.dtype) if for_inputs else None,
            rows.T @ inputs.flatten(0, -2) if for_weight else None,
            rows.sum(dim=0) if for_bias else None,
        )
