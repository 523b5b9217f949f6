"""Checking, clipping and applying a gradient, and the optimiser's state that has to be saved."""

import math
from collections.abc import Collection, Mapping

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from components.models.sharding import local, replicas_of
from components.optimizers.spec import AdamW
from orchestrator.config.settings import Optim
from orchestrator.trainer.ranks import Ranks

_MOMENTS = ("exp_avg", "exp_avg_sq")
_ADAMW = AdamW()


class Optimiser:
    """The `method` updates those of the `hidden` matrices that it takes, and AdamW all other weights."""

    def __init__(
        self,
        parameters: Mapping[str, nn.Parameter],
        settings: Optim,
        ranks: Ranks,
        *,
        fused: bool,
        method: AdamW = _ADAMW,
        hidden: Collection[str] = (),
    ) -> None:
        self.parameters = parameters
        self._settings = settings
        self._ranks = ranks
        self._sharded = any(isinstance(parameter, DTensor) for parameter in parameters.values())
        taken, matrices, vectors = [], [], []
        for name, parameter in parameters.items():
            if name in hidden and method.takes(parameter.shape):
                taken.append(parameter)
            elif parameter.ndim > 1 and not name.endswith("bias"):  # The biases of experts are stacked.
                matrices.append(parameter)
            else:
                vectors.append(parameter)
        self._clips_in_step = fused and not self._sharded and not taken
        self.adamw = torch.optim.AdamW(
            [{"params": matrices, "weight_decay": settings.weight_decay}, {"params": vectors, "weight_decay": 0.0}],
            lr=settings.lr,
            betas=settings.betas,
            eps=settings.eps,
            fused=fused,
        )
        self._all: list[torch.optim.Optimizer] = [self.adamw]
        if taken:
            self._all.insert(0, method.create(taken, settings.betas, settings.eps, settings.weight_decay))
        # Made now, so that there is always a state to save, and long-lived tensors do not splinter the memory.
        for parameter in matrices + vectors:
            moments = {moment: torch.zeros_like(parameter) for moment in _MOMENTS}
            self.adamw.state[parameter] = {
                "step": torch.zeros((), device=parameter.device if fused else "cpu"),
                **moments,
            }

    def step(self, lr_scale: float = 1.0) -> float:
        """Take a step, unless the gradient is not finite, and return the gradient's norm before clipping."""
        for optimiser in self._all:
            for group in optimiser.param_groups:
                group["lr"] = self._settings.lr * lr_scale
        gradients = [local(weight.grad) for weight in self.parameters.values() if weight.grad is not None]
        square = torch.stack([each.flatten().dot(each.flatten()) for each in gradients]).double().sum().item()
        if self._sharded:
            square = self._ranks.total(square) / replicas_of(next(iter(self.parameters.values())))
        norm, limit = math.sqrt(square), self._settings.max_grad_norm
        if math.isfinite(norm):
            excess = norm / limit if limit and norm > limit else None
            if self._clips_in_step:  # The fused kernel divides by this, as it does for a gradient scaler.
                vars(self.adamw)["grad_scale"] = excess and gradients[0].new_tensor(excess)
            elif excess:
                torch._foreach_div_(gradients, excess)
            for optimiser in self._all:
                optimiser.step()
        return norm

    def zero_grad(self) -> None:
        for optimiser in self._all:
            optimiser.zero_grad(set_to_none=False)

    def restart(self) -> None:
        for tensor in self.state().values():
            local(tensor).zero_()

    def state(self) -> dict[str, Tensor]:
        """The live tensors, by the names of their weights."""
        states = {weight: state for optimiser in self._all for weight, state in optimiser.state.items()}
        return {
            f"{name}/{kind}": tensor
            for name, weight in self.parameters.items()
            for kind, tensor in states[weight].items()
        }
