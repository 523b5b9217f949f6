"""FSDP2: each rank keeps a slice of every weight, and a block is gathered only while it computes."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor


def blocks(model: Any) -> list[nn.Module]:
    """A Hugging Face model's transformer blocks."""
    names = model._no_split_modules or ()
    return [module for module in model.modules() if type(module).__name__ in names]


def shard(root: nn.Module, model: nn.Module, device: torch.device) -> None:
    """Shard `model` block by block, and the rest of it with `root`, whose `forward` has to be the way in."""
    mesh = init_device_mesh(device.type, (torch.distributed.get_world_size(),))
    for module in (*blocks(model), root):
        sharded: Any = fully_shard(module, mesh=mesh, reshard_after_forward=True)
        # The loss already has the whole step's denominator, so gradients are summed over ranks, not averaged.
        sharded.set_gradient_divide_factor(1.0)
        sharded.set_force_sum_reduction_for_comms(True)


def whole(tensor: Tensor) -> Tensor:
    """All of a tensor. If it is sharded, every rank has to ask at the same time."""
    return tensor.detach().full_tensor() if isinstance(tensor, DTensor) else tensor.detach()  # type: ignore[attr-defined]


def local(tensor: Tensor) -> Tensor:
    """This rank's slice, as a view."""
    return tensor.detach().to_local() if isinstance(tensor, DTensor) else tensor.detach()  # type: ignore[attr-defined]


def placed_like(tensor: Tensor, parameter: Tensor) -> Tensor:
    """A whole tensor, laid out over the ranks as `parameter` is."""
    if isinstance(parameter, DTensor):
        return distribute_tensor(tensor, parameter.device_mesh, parameter.placements, src_data_rank=None)
    return tensor
