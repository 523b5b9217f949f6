"""AdamW: checking, clipping and applying a gradient, and the state that has to be saved."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from components.models.sharding import local
from orchestrator.config.job import Optim
from orchestrator.trainer.ranks import Ranks

_MOMENTS = ("exp_avg", "exp_avg_sq")


class Optimiser:
    def __init__(self, parameters: Mapping[str, nn.Parameter], settings: Optim, ranks: Ranks, *, fused: bool) -> None:
        self.parameters = parameters
        self._settings = settings
        self._ranks = ranks
        self._sharded = any(isinstance(parameter, DTensor) for parameter in parameters.values())
        self._clips_in_step = fused and not self._sharded
        matrices = [parameter for parameter in parameters.values() if parameter.ndim > 1]
        vectors = [parameter for parameter in parameters.values() if parameter.ndim <= 1]
        self.adamw = torch.optim.AdamW(
            [{"params": matrices, "weight_decay": settings.weight_decay}, {"params": vectors, "weight_decay": 0.0}],
            lr=settings.lr,
            betas=settings.betas,
            eps=settings.eps,
            fused=fused,
        )
        # Made now, so that there is always a state to save, and long-lived tensors do not splinter the memory.
        for parameter in parameters.values():
            moments = {moment: torch.zeros_like(parameter) for moment in _MOMENTS}
            self.adamw.state[parameter] = {
                "step": torch.zeros((), device=parameter.device if fused else "cpu"),
                **moments,
            }

    def step(self, lr_scale: float = 1.0) -> float:
        """Take a step, unless the gradient is not finite, and return the gradient's norm before clipping."""
        for group in self.adamw.param_groups:
            group["lr"] = self._settings.lr * lr_scale
        gradients = [local(weight.grad) for weight in self.parameters.values() if weight.grad is not None]
        square = torch.stack([each.flatten().dot(each.flatten()) for each in gradients]).double().sum().item()
        norm, limit = math.sqrt(self._ranks.total(square) if self._sharded else square), self._settings.max_grad_norm
        if math.isfinite(norm):
            excess = norm / limit if limit and norm > limit else None
            if self._clips_in_step:  # The fused kernel divides by this, as it does for a gradient scaler.
                vars(self.adamw)["grad_scale"] = excess and gradients[0].new_tensor(excess)
            elif excess:
                torch._foreach_div_(gradients, excess)
            self.adamw.step()
        return norm

    def zero_grad(self) -> None:
        self.adamw.zero_grad(set_to_none=False)

    def restart(self) -> None:
        for tensor in self.state().values():
            local(tensor).zero_()

    def state(self) -> dict[str, Tensor]:
        """AdamW's live tensors, by the names of their weights."""
        states = ((name, self.adamw.state[weight]) for name, weight in self.parameters.items())
        return {f"{name}/{kind}": tensor for name, state in states for kind, tensor in state.items()}
