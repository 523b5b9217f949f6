"""FSDP2: each rank keeps a slice of every weight, and a block is gathered only while it computes."""

from typing import Any

from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import CPUOffloadPolicy, OffloadPolicy, fully_shard
from torch.distributed.tensor import DTensor
from torch.utils._pytree import tree_map_only

from components.models.vision.towers import has_towers, text_tower


def blocks(model: Any) -> list[nn.Module]:
    """A Hugging Face model's transformer blocks."""
    names = model._no_split_modules or ()
    return [module for module in model.modules() if type(module).__name__ in names]


def shard(root: nn.Module, model: nn.Module, mesh: DeviceMesh, *, offload: bool) -> None:
    """Shard `model` block by block, and the rest of it with `root`, whose `forward` has to be the way in."""
    resting_place = CPUOffloadPolicy(pin_memory=mesh.device_type == "cuda") if offload else OffloadPolicy()
    # A vision tower goes with the root: ranks call it unequally often, so it cannot be gathered at each call.
    for module in (*blocks(text_tower(model) if has_towers(model.config) else model), root):
        module.register_forward_hook(lambda module, inputs, output: without_views(output))  # It runs before FSDP's.
        sharded: Any = fully_shard(module, mesh=mesh, reshard_after_forward=True, offload_policy=resting_place)
        # The loss already has the whole step's denominator, so gradients are summed over ranks, not averaged.
        sharded.set_gradient_divide_factor(1.0)
        sharded.set_force_sum_reduction_for_comms(True)


def without_views(output: Any) -> Any:
    """FSDP hooks a module's outputs to gather its weights for the backward pass. A view loses that hook if it is
    changed in place, which a user's loss or a model's own code may do.
    """
    return tree_map_only(Tensor, lambda each: each.clone() if each.requires_grad and each._is_view() else each, output)


def whole(tensor: Tensor) -> Tensor:
    """All of a tensor. If it is sharded, every rank has to ask at the same time."""
    detached: Any = tensor.detach()
    # An offloaded slice goes to its device first, to travel between GPUs.
    return detached.to(tensor.device_mesh.device_type).full_tensor() if isinstance(tensor, DTensor) else detached


def local(tensor: Tensor) -> Tensor:
    """This rank's slice, as a view."""
    return tensor.detach().to_local() if isinstance(tensor, DTensor) else tensor.detach()  # type: ignore[attr-defined]


def local_rows(tensor: Tensor) -> range:
    """Which rows of the whole tensor `local` gives. FSDP cuts as `torch.chunk` does, so a rank may have none."""
    if not isinstance(tensor, DTensor):
        return range(len(tensor) if tensor.ndim else 1)
    per_rank = -(-len(tensor) // tensor.device_mesh.size())
    first = per_rank * tensor.device_mesh.get_local_rank()
    return range(len(tensor))[first : first + per_rank]
