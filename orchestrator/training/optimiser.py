"""AdamW over ranks: summing, checking, clipping and applying a gradient, and the state that has to be saved."""

import math
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

from components.models.sharding import local, placed_like, whole
from components.schedules import lr_share
from orchestrator.config.job import Optim
from orchestrator.training.ranks import Ranks


class Optimiser:
    def __init__(self, parameters: Mapping[str, nn.Parameter], settings: Optim, ranks: Ranks, *, sharded: bool) -> None:
        self._parameters = parameters
        self._settings = settings
        self._ranks = ranks
        self._sharded = sharded
        self._kept: list[Tensor] = []
        matrices = [parameter for parameter in parameters.values() if parameter.ndim > 1]
        vectors = [parameter for parameter in parameters.values() if parameter.ndim <= 1]
        self.adamw = torch.optim.AdamW(
            [{"params": matrices, "weight_decay": settings.weight_decay}, {"params": vectors, "weight_decay": 0.0}],
            lr=settings.lr,
            betas=settings.betas,
            eps=settings.eps,
            fused=True,
        )
        # All made now and kept: there is always a state to save or to go back to, a weight that nothing was computed
        # for has a gradient of zero, and long-lived tensors do not splinter the memory that activations come from.
        for parameter in parameters.values():
            parameter.grad = torch.zeros_like(parameter)
            self.adamw.state[parameter] = {
                "step": torch.zeros((), device=parameter.device),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }

    def schedule(self, step: int, steps: int) -> float:
        """Set and return the learning rate of this step."""
        optim = self._settings
        lr = optim.lr * lr_share(step, steps, optim.warmup, optim.schedule, optim.final_lr_share)
        for group in self.adamw.param_groups:
            group["lr"] = lr
        return lr

    def apply(self) -> float:
        """Take a step, unless the gradient is not finite, and return the gradient's norm before clipping."""
        gradients = [local(weight.grad) for weight in self._parameters.values() if weight.grad is not None]
        if not self._sharded:  # FSDP has summed them already.
            self._ranks.sum_in_place(gradients)
        square = torch.stack([gradient.flatten().dot(gradient.flatten()) for gradient in gradients]).double().sum()
        if self._sharded:
            self._ranks.sum_in_place([square])
        norm, limit = math.sqrt(square), self._settings.max_grad_norm
        if math.isfinite(norm):
            if limit and norm > limit:
                torch._foreach_mul_(gradients, limit / norm)
            self.adamw.step()
        self.adamw.zero_grad(set_to_none=False)
        return norm

    def remember(self) -> None:
        """Copy the weights and state to main memory, for `roll_back`. Of whole copies, only rank 0's is ever saved."""
        if self._sharded or self._ranks.leads:
            live = self._live_tensors()
            self._kept = self._kept or [torch.empty_like(tensor, device="cpu") for tensor in live]
            for kept, tensor in zip(self._kept, live, strict=True):
                kept.copy_(tensor)

    def roll_back(self) -> None:
        for kept, tensor in zip(self._kept, self._live_tensors(), strict=False):
            tensor.copy_(kept)

    def _live_tensors(self) -> list[Tensor]:
        return [local(tensor) for weight, state in self.adamw.state.items() for tensor in (weight, *state.values())]

    def state_to_save(self) -> Iterator[tuple[str, Tensor]]:
        """Whole tensors by parameter name, so that any number of ranks can load them."""
        for name, parameter in self._parameters.items():
            for kind, tensor in self.adamw.state[parameter].items():
                yield f"{name}/{kind}", whole(tensor)

    def load_state(self, saved: Mapping[str, Tensor]) -> None:
        for name, parameter in self._parameters.items():
            for kind, tensor in self.adamw.state[parameter].items():
                tensor.copy_(placed_like(saved[f"{name}/{kind}"], tensor))
