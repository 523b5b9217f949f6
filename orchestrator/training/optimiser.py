"""AdamW over ranks: summing, checking, clipping and applying a gradient, and the state that has to be saved."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from components.models.sharding import local
from components.utils.schedules import lr_share
from orchestrator.config.job import Optim
from orchestrator.training.ranks import Ranks

_MOMENTS = ("exp_avg", "exp_avg_sq")


class Optimiser:
    def __init__(
        self, parameters: Mapping[str, nn.Parameter], settings: Optim, ranks: Ranks, *, sharded: bool, fused: bool
    ) -> None:
        self.parameters = parameters
        self._settings = settings
        self._ranks = ranks
        self._sharded = sharded
        self._clips_in_step = fused and not sharded
        self._kept: list[Tensor] = []
        matrices = [parameter for parameter in parameters.values() if parameter.ndim > 1]
        vectors = [parameter for parameter in parameters.values() if parameter.ndim <= 1]
        self.adamw = torch.optim.AdamW(
            [{"params": matrices, "weight_decay": settings.weight_decay}, {"params": vectors, "weight_decay": 0.0}],
            lr=settings.lr,
            betas=settings.betas,
            eps=settings.eps,
            fused=fused,
        )
        # All made now and kept: there is always a state to save or to go back to, a weight that nothing was computed
        # for has a gradient of zero, and long-lived tensors do not splinter the memory that activations come from.
        for parameter in parameters.values():
            parameter.grad = torch.zeros_like(parameter)
            moments = {moment: torch.zeros_like(parameter) for moment in _MOMENTS}
            self.adamw.state[parameter] = {
                "step": torch.zeros((), device=parameter.device if fused else "cpu"),
                **moments,
            }

    def schedule(self, step: int, steps: int, factor: float = 1.0) -> float:
        """Set and return the learning rate of this step."""
        optim = self._settings
        lr = optim.lr * factor * lr_share(step, steps, optim.warmup, optim.schedule, optim.final_lr_share)
        for group in self.adamw.param_groups:
            group["lr"] = lr
        return lr

    def apply(self) -> float:
        """Take a step, unless the gradient is not finite, and return the gradient's norm before clipping."""
        gradients = [local(weight.grad) for weight in self.parameters.values() if weight.grad is not None]
        if not self._sharded:  # FSDP has summed them already.
            self._ranks.sum_in_place(gradients)
        square = torch.stack([gradient.flatten().dot(gradient.flatten()) for gradient in gradients]).double().sum()
        squares = self._ranks.gather(square.item()) if self._sharded else [square.item()]
        norm, limit = math.sqrt(sum(squares)), self._settings.max_grad_norm
        if math.isfinite(norm):
            excess = norm / limit if limit and norm > limit else None
            if self._clips_in_step:  # The fused kernel divides by this, as it does for a gradient scaler.
                vars(self.adamw)["grad_scale"] = excess and gradients[0].new_tensor(excess)
            elif excess:
                torch._foreach_div_(gradients, excess)
            self.adamw.step()
        self.discard()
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

    def discard(self) -> None:
        """Drop the gradient, and take no step."""
        self.adamw.zero_grad(set_to_none=False)

    def restart(self) -> None:
        for tensor in self.state().values():
            local(tensor).zero_()

    def state(self) -> dict[str, Tensor]:
        """AdamW's live tensors, by the names of their weights."""
        states = ((name, self.adamw.state[weight]) for name, weight in self.parameters.items())
        return {f"{name}/{kind}": tensor for name, state in states for kind, tensor in state.items()}

    def _live_tensors(self) -> list[Tensor]:
        return [local(tensor) for tensor in (*self.parameters.values(), *self.state().values())]
