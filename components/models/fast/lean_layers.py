"""Layers that compute what the model's own do, in fewer passes over memory. Weights keep their names."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm, silu

from components.kernels import layers as cpu
from components.kernels.library import Kernels, accepts
from components.kernels.products import add_product, multiply
from components.models.current_pass import current
from components.models.routers import router_modules
from components.utils.devices import autocast_dtype

LeanForms = Mapping[str, tuple[str, Callable[[Any, Tensor], Tensor]]]
"""By a module's name, the name of its class and the function that computes the same from the module and its input."""


def find_lean_forms(miniature: nn.Module) -> LeanForms:
    """Try each lean form on each module that has the weights for it."""
    forms = {}
    for name, module in miniature.named_modules():
        for width, form in _candidates(module):
            states = torch.randn(1, 3, width)
            if torch.allclose(form(module, states), module(states), atol=1e-5):
                forms[name] = type(module).__name__, form
    return forms


def use_lean_layers(model: nn.Module, forms: LeanForms, within: nn.Module) -> None:
    """Change the modules of `model` that lie `within` one part of it, such as its text tower."""
    use_lean_forms(model, forms, within)
    routers = router_modules(model)  # `Routing` reads their logits from torch's `linear`, which a kernel would bypass.
    for module in within.modules():
        if type(module) is nn.Linear and module.weight.dtype == torch.float32 and module not in routers:
            module.__class__ = _LeanLinear
        elif isinstance(module, nn.Embedding):
            module.register_forward_pre_hook(_choose_sparse_gradient)


def use_lean_forms(model: nn.Module, forms: LeanForms, within: nn.Module) -> None:
    inside = set(within.modules())
    for name, module in model.named_modules():
        if name in forms and module in inside and type(module).__name__ == forms[name][0]:
            module.forward = functools.partial(forms[name][1], module)


def gradient_in_place(weight: Tensor) -> Tensor | None:
    """The gradient so far, which a backward pass may add to directly. A weight that FSDP has gathered has none."""
    return weight.grad if weight.is_leaf else None


def _candidates(module: Any) -> Iterator[tuple[int, Callable[[Any, Tensor], Tensor]]]:
    """Yield the forms that the module could have, each with the width of its input."""
    parts = {name for name, _ in module.named_parameters()}
    if parts == {"weight"} and module.weight.ndim == 1 and _epsilon(module) is not None and _takes_one_input(module):
        yield from ((len(module.weight), form) for form in (_norm, _norm_from_one))
    if {"gate_proj.weight", "up_proj.weight", "down_proj.weight"} <= parts and _takes_one_input(module):
        yield module.gate_proj.weight.shape[1], _gated


def _takes_one_input(module: nn.Module) -> bool:
    return len(inspect.signature(module.forward).parameters) == 1


def _epsilon(norm: Any) -> Any:
    return getattr(norm, "variance_epsilon", None) or getattr(norm, "eps", None)


def _kernels_for(states: Tensor) -> Kernels | None:
    return current().kernels if accepts(states) else None


def _norm(norm: Any, states: Tensor) -> Tensor:
    if kernels := _kernels_for(states):
        return cpu.rms_norm(kernels, states, norm.weight, 0, _epsilon(norm), autocast_dtype(states))
    return _fused_norm(states, norm.weight.to(states.dtype), _epsilon(norm), autocast_dtype(states))


def _norm_from_one(norm: Any, states: Tensor) -> Tensor:
    """Scales by 1 + weight, in float32, where that keeps a small weight."""
    if kernels := _kernels_for(states):
        return cpu.rms_norm(kernels, states, norm.weight, 1, _epsilon(norm), autocast_dtype(states))
    return _fused_norm(states.float(), 1 + norm.weight.float(), _epsilon(norm), autocast_dtype(states))


def _fused_norm(states: Tensor, weight: Tensor, eps: float, dtype: torch.dtype) -> Tensor:
    """Apply an RMS norm, and return the compute precision, so that the projections after it share one cast."""
    if states.is_cuda:
        return rms_norm(states, weight.shape, weight, eps).to(dtype)
    normed: Tensor = _Normalise.apply(states, weight, eps)
    return normed.to(dtype)


def _gated(mlp: Any, states: Tensor) -> Tensor:
    gate, up = mlp.gate_proj(states), mlp.up_proj(states)
    if kernels := _kernels_for(gate):
        gated = cpu.gated(kernels, gate, up)
    else:
        gated = _Gate.apply(gate, up) if torch.is_grad_enabled() else silu(gate).mul_(up)
    output: Tensor = mlp.down_proj(gated)
    return output


def _choose_sparse_gradient(embedding: Any, inputs: Any) -> None:
    """Use a sparse embedding gradient where there is a dense one to add it to, which touches fewer rows."""
    embedding.sparse = gradient_in_place(embedding.weight) is not None


class _LeanLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = _Multiply.apply(input.to(autocast_dtype(input)), self.weight, self.bias)
        return output


class _Multiply(torch.autograd.Function):
    """A linear layer that saves no low-precision copy of its weight. Autocast's copies add half the model's size."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.total, ctx.kernels = gradient_in_place(weight), current().kernels
        return multiply(inputs, weight.T, ctx.kernels, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        for_inputs, for_weight, for_bias = ctx.needs_input_grad
        rows, grad_weight = grad.flatten(0, -2), None
        if for_weight and ctx.total is not None:
            add_product(ctx.total, rows.T, inputs.flatten(0, -2), ctx.kernels)
        elif for_weight:
            grad_weight = rows.T @ inputs.flatten(0, -2)
        grad_inputs = multiply(grad, weight, ctx.kernels) if for_inputs else None
        return grad_inputs, grad_weight, rows.sum(dim=0) if for_bias else None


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
