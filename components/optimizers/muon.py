"""torch's Muon for weights that are sharded, or that hold a matrix for each expert."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from components.models.sharding import local, local_rows, whole


class MatrixwiseMuon(torch.optim.Optimizer):
    """Each matrix is made orthogonal whole and on its own, so the step is the same on any number of ranks."""

    def __init__(self, weights: Sequence[Tensor], momentum: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "momentum": momentum, "weight_decay": weight_decay})
        for weight in weights:
            self.state[weight] = {"momentum_buffer": torch.zeros_like(weight)}

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for weight in self.param_groups[0]["params"]:
            if weight.grad is None:
                continue
            tensors = weight, weight.grad, self.state[weight]["momentum_buffer"]
            if weight.ndim == 3:  # Ranks divide the experts, so each has whole matrices.
                self._update(zip(*map(local, tensors), strict=True))
            elif isinstance(weight, DTensor):
                self._update_sharded(*tensors)
            else:
                self._update([tuple(map(local, tensors))])

    def _update_sharded(self, weight: Tensor, gradient: Tensor, momentum: Tensor) -> None:
        rows = slice(local_rows(weight).start, local_rows(weight).stop)
        gradient, moved = whole(gradient), whole(momentum)
        updated = torch.zeros_like(gradient)  # No row's update depends on the weights of another.
        updated[rows] = local(weight)
        self._update([(updated, gradient, moved)])
        local(weight).copy_(updated[rows])
        local(momentum).copy_(moved[rows])

    def _update(self, matrices: Iterable[tuple[Tensor, ...]]) -> None:
        """Take a step in place, for each matrix with its gradient and its momentum."""
        settings = {key: self.param_groups[0][key] for key in ("lr", "momentum", "weight_decay")}
        for matrix, gradient, momentum in matrices:
            muon = torch.optim.Muon([matrix], adjust_lr_fn="match_rms_adamw", **settings)
            matrix.grad, muon.state[matrix] = gradient, {"momentum_buffer": momentum}
            muon.step()
