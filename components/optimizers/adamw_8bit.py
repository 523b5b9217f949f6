"""bitsandbytes' 8-bit AdamW, with a state that is sharded and saved as the weights are."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.nn.functional import pad

from components.models.sharding import local
from components.optimizers.spec import BLOCK
from components.utils.bitsandbytes_import import import_bitsandbytes


class RowwiseAdamW8bit(torch.optim.Optimizer):
    """No block spans two rows of a weight, so the step is the same wherever ranks cut the weight.

    bitsandbytes' own class lays its blocks over whatever part a rank has.
    """

    def __init__(self, weights: Sequence[Tensor], betas: tuple[float, float], eps: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "betas": betas, "eps": eps, "weight_decay": weight_decay})
        device = local(weights[0]).device
        self._kernels = import_bitsandbytes().functional
        self._codes = [self._kernels.create_dynamic_map(signed=signed).to(device) for signed in (True, False)]
        for weight in weights:
            blocks = -(-weight.shape[1:].numel() // BLOCK)
            state = self.state[weight] = {"step": torch.zeros((), dtype=torch.int64)}
            for moment in ("exp_avg", "exp_avg_sq"):
                state[moment] = _zeros_for_rows(weight, blocks * BLOCK, torch.uint8)
                state[f"{moment}_absmax"] = _zeros_for_rows(weight, blocks, torch.float32)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for weight in self.param_groups[0]["params"]:
            if weight.grad is None:
                continue
            state = {name: local(tensor) for name, tensor in self.state[weight].items()}
            state["step"] += 1
            if len(local(weight)):
                self._update(local(weight).flatten(1), local(weight.grad).flatten(1), state)

    def _update(self, rows: Tensor, gradient: Tensor, state: dict[str, Tensor]) -> None:
        group, missing = self.param_groups[0], -rows.shape[1] % BLOCK
        padded, gradient = (pad(each, (0, missing)) if missing else each for each in (rows, gradient))
        self._kernels.optimizer_update_8bit_blockwise(
            "adam",
            g=gradient.contiguous(),
            p=padded,
            state1=state["exp_avg"],
            state2=state["exp_avg_sq"],
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            beta3=0.0,
            alpha=0.0,
            eps=group["eps"],
            step=int(state["step"]),
            lr=group["lr"],
            qmap1=self._codes[0],
            qmap2=self._codes[1],
            absmax1=state["exp_avg_absmax"].view(-1),
            absmax2=state["exp_avg_sq_absmax"].view(-1),
            weight_decay=group["weight_decay"],
        )
        if missing:
            rows.copy_(padded[:, :-missing])


def _zeros_for_rows(weight: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    """(rows of the weight, width), of which a rank has the same rows as of the weight."""
    zeros = local(weight).new_zeros((len(local(weight)), width), dtype=dtype)
    if not isinstance(weight, DTensor):
        return zeros
    # Not `from_local`, which would move an offloaded slice to the GPU.
    layout = TensorMeta(torch.Size((len(weight), width)), (width, 1), dtype)
    return DTensor(zeros, DTensorSpec(weight.device_mesh, weight.placements, layout), requires_grad=False)
