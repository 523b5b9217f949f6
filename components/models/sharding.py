"""FSDP2: each rank keeps a slice of every weight, and a block is gathered only while it computes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import CPUOffloadPolicy, FSDPModule, MixedPrecisionPolicy, OffloadPolicy, fully_shard
from torch.distributed.tensor import DTensor
from torch.utils._pytree import tree_map_only
from transformers.core_model_loading import build_glob_alternation

from components.models.vision.towers import has_towers, text_tower


def blocks(model: Any) -> list[nn.Module]:
    """A Hugging Face model's transformer blocks."""
    names = model._no_split_modules or ()
    return [module for module in model.modules() if type(module).__name__ in names]


def float32_weights(model: Any) -> set[str]:
    """The names of the parameters that transformers keeps in float32 in a bfloat16 model, such as some routers'."""
    patterns = list(model._get_dtype_plan(torch.bfloat16))
    if not patterns:
        return set()
    pattern = build_glob_alternation(patterns)[0]
    return {name for name, _ in model.named_parameters(remove_duplicate=False) if pattern.search(name)}


def shard(root: nn.Module, model: Any, mesh: DeviceMesh, *, offload: bool, dtype: torch.dtype | None = None) -> None:
    """Shard `model` block by block, and the rest of it with `root`, whose `forward` has to be the way in.

    Weights are gathered in `dtype`, or without one as they are stored. Gradients are always summed in float32.
    A mesh with two dimensions holds a replica of the shards for each index of the first.
    """
    resting_place = CPUOffloadPolicy(pin_memory=mesh.device_type == "cuda") if offload else OffloadPolicy()
    # A vision tower goes with the root: ranks call it unequally often, so it cannot be gathered at each call.
    text_blocks = blocks(text_tower(model) if has_towers(model.config) else model)
    exact = _float32_units(root, model, text_blocks) if dtype else []
    inner = [module for module in exact if module is not root and module not in text_blocks]
    for module in (*inner, *text_blocks, root):
        module.register_forward_hook(lambda module, inputs, output: without_views(output))  # It runs before FSDP's.
        precision = MixedPrecisionPolicy(None if module in exact else dtype, torch.float32, cast_forward_inputs=False)
        sharded: Any = fully_shard(
            module, mesh=mesh, reshard_after_forward=True, mp_policy=precision, offload_policy=resting_place
        )
        # The loss already has the whole step's denominator, so gradients are summed over ranks, not averaged.
        sharded.set_gradient_divide_factor(1.0)
        sharded.set_force_sum_reduction_for_comms(True)


def _float32_units(root: nn.Module, model: Any, text_blocks: list[nn.Module]) -> list[nn.Module]:
    """The modules that have to be gathered in float32, innermost first. FSDP has one precision for each unit."""
    in_blocks = {module for block in text_blocks for module in block.modules()}
    units: dict[str, nn.Module] = {}
    for name in sorted(float32_weights(model)):
        owner = name.rpartition(".")[0]
        # A unit is gathered when it is called, and models often read the weight of one of torch's layers directly.
        while type(model.get_submodule(owner)).__module__.startswith("torch.") or isinstance(
            model.get_submodule(owner), nn.Linear
        ):
            owner = owner.rpartition(".")[0]
        module = model.get_submodule(owner)
        units |= {owner: module} if module in in_blocks else {"": root}
    heads = [child for child in root.children() if child is not model]
    return [*heads, *(units[name] for name in sorted(units, key=len, reverse=True))]


@contextmanager
def gathering_as_stored(root: nn.Module) -> Iterator[None]:
    """Gather a sharded model's weights without rounding them, for passes that need no gradient.

    FSDP has no switch for this. It reuses each weight's buffer, so those of the other precision are set aside.
    """
    units: list[Any] = [module for module in root.modules() if isinstance(module, FSDPModule)]
    if units:
        units[0]._get_fsdp_state()._lazy_init()
    groups = [unit._get_fsdp_state()._fsdp_param_group for unit in units]
    states = [vars(weight) for group in groups if group for weight in group.fsdp_params if weight.param_dtype]
    names = ("param_dtype", "all_gather_outputs", "_unsharded_param")
    aside = [{name: state.pop(name) for name in names if name in state} for state in states]
    for state in states:
        state.update(param_dtype=None, all_gather_outputs=[])
    try:
        yield
    finally:
        for state, usual in zip(states, aside, strict=True):
            state.pop("_unsharded_param", None)
            state.update(usual)


def without_views(output: Any) -> Any:
    """FSDP hooks a module's outputs to gather its weights for the backward pass. A view loses that hook if it is
    changed in place, which a user's loss or a model's own code may do.
    """
    return tree_map_only(Tensor, lambda each: each.clone() if each.requires_grad and each._is_view() else each, output)


def whole(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """All of a tensor. If it is sharded, every rank has to ask at the same time, and it travels in any `dtype`."""
    detached: Any = tensor.detach()
    if not isinstance(tensor, DTensor):
        return detached
    # An offloaded slice goes to its device first, to travel between GPUs.
    return detached.to(tensor.device_mesh.device_type, dtype or tensor.dtype).full_tensor()


def local(tensor: Tensor) -> Tensor:
    """This rank's slice, as a view."""
    return tensor.detach().to_local() if isinstance(tensor, DTensor) else tensor.detach()  # type: ignore[attr-defined]


def local_rows(tensor: Tensor) -> range:
    """Which rows of the whole tensor `local` gives. FSDP cuts as `torch.chunk` does, so a rank may have none."""
    if not isinstance(tensor, DTensor):
        return range(len(tensor) if tensor.ndim else 1)
    mesh = tensor.device_mesh
    return rows_of_shard(len(tensor), mesh.get_local_rank(mesh.ndim - 1), mesh.size(mesh.ndim - 1))


def rows_of_shard(rows: int, index: int, count: int) -> range:
    per_shard = -(-rows // count)
    return range(rows)[per_shard * index : per_shard * (index + 1)]


def replicas_of(tensor: Tensor) -> int:
    """How many ranks hold each slice of a sharded tensor."""
    return tensor.device_mesh.size(0) if isinstance(tensor, DTensor) and tensor.device_mesh.ndim > 1 else 1
