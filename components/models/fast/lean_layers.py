"""Layers that compute what the model's own do, in fewer passes over memory. Weights keep their names."""

import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, rms_norm, silu

_NORM_OFFSETS = dict.fromkeys(
    ("LlamaRMSNorm", "MistralRMSNorm", "Qwen2RMSNorm", "Qwen2_5_VLRMSNorm", "Qwen3RMSNorm"), 0
) | {"Gemma3RMSNorm": 1}
"""What each kind of norm adds to its weight."""


def use_lean_layers(model: Any) -> None:
    use_fused_norms(model)
    for module in model.modules():
        if type(module) is nn.Linear and module.weight.dtype == torch.float32:
            module.__class__ = _LeanLinear
        elif isinstance(module, nn.Embedding):
            module.register_forward_pre_hook(_choose_sparse_gradient)
        elif hasattr(module, "gate_proj") and getattr(model.config, "hidden_act", None) == "silu":
            module.forward = functools.partial(_gated, module)


def use_fused_norms(model: nn.Module) -> None:
    for module in model.modules():
        if type(module).__name__ in _NORM_OFFSETS:
            module.forward = functools.partial(_fused_norm, module)


def gradient_in_place(weight: Tensor) -> Tensor | None:
    """The gradient so far, which a backward pass may add to directly. A weight that FSDP has gathered has none."""
    return weight.grad if weight.is_leaf else None


def add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    if total.dtype == left.dtype:
        total.addmm_(left, right)
    else:
        total += left @ right


def _compute_dtype(like: Tensor) -> torch.dtype:
    device = like.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else like.dtype


def _fused_norm(norm: Any, states: Tensor) -> Tensor:
    """Apply the norm, and return the compute precision, so that the projections after it share one cast."""
    dtype = _compute_dtype(states)
    if _NORM_OFFSETS[type(norm).__name__]:  # In float32, where 1 + weight keeps a small weight.
        states, weight, eps = states.float(), 1 + norm.weight.float(), norm.eps
    else:
        weight, eps = norm.weight.to(states.dtype), norm.variance_epsilon
    if states.is_cuda:
        return rms_norm(states, weight.shape, weight, eps).to(dtype)
    normed: Tensor = _Normalise.apply(states, weight, eps)
    return normed.to(dtype)


def _gated(mlp: Any, states: Tensor) -> Tensor:
    output: Tensor = mlp.down_proj(_Gate.apply(mlp.gate_proj(states), mlp.up_proj(states)))
    return output


def _choose_sparse_gradient(embedding: Any, inputs: Any) -> None:
    """Use a sparse embedding gradient where there is a dense one to add it to, which touches fewer rows."""
    embedding.sparse = gradient_in_place(embedding.weight) is not None


class _LeanLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = _Multiply.apply(input.to(_compute_dtype(input)), self.weight, self.bias)
        return output


class _Multiply(torch.autograd.Function):
    """A linear layer that saves no low-precision copy of its weight. Autocast's copies add half the model's size."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.total = gradient_in_place(weight)
        return linear(inputs, weight.to(inputs.dtype), None if bias is None else bias.to(inputs.dtype))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        for_inputs, for_weight, for_bias = ctx.needs_input_grad
        rows, grad_weight = grad.flatten(0, -2), None
        if for_weight and ctx.total is not None:
            add_product(ctx.total, rows.T, inputs.flatten(0, -2))
        elif for_weight:
            grad_weight = rows.T @ inputs.flatten(0, -2)
        return grad @ weight.to(grad.dtype) if for_inputs else None, grad_weight, rows.sum(dim=0) if for_bias else None


class _Normalise(torch.autograd.Function):
    """An RMS norm in float32 that keeps only its input. Torch has a fused one just for GPUs."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, eps: float) -> Tensor:
        length = torch.linalg.vector_norm(states, dim=-1, keepdim=True, dtype=torch.float32)
        scale = length.square_().div_(states.shape[-1]).add_(eps).rsqrt_()
        ctx.save_for_backward(states, weight, scale)
        return (states * scale).mul_(weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        states, weight, scale = ctx.saved_tensors
        unit = states * scale
        along = grad * unit
        radial = (along @ weight.float())[..., None].div_(states.shape[-1])
        grad_states = (grad * weight).addcmul_(unit, radial, value=-1).mul_(scale)
        return grad_states, along.flatten(0, -2).sum(dim=0) if ctx.needs_input_grad[1] else None, None


class _Gate(torch.autograd.Function):
    """Computes silu(gate) * up, and saves no intermediate result for the backward pass."""

    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor) -> Tensor:
        ctx.save_for_backward(gate, up)
        return silu(gate).mul_(up)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        gate, up = ctx.saved_tensors
        return torch.ops.aten.silu_backward(grad * up, gate), silu(gate).mul_(grad)
