"""Weights that wait on the meta device until a rank knows which rows of them it keeps.

Each is noted on its module with a function that reads some of its rows, so it survives copying and wrapping the module.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from components.models.sharding import local, local_rows

Reader = Callable[[slice], Tensor]
"""Gives those rows of a weight, in main memory."""
ALL_ROWS = slice(None)
_READERS = "_weight_readers"


@dataclass(frozen=True)
class Shard:
    """Which of the `count` parts of every weight a rank keeps."""

    index: int
    count: int
    gather: Callable[[Any], list[Any]]
    """Given this rank's value, returns that of each part in order. All ranks have to call it."""


ONLY_SHARD = Shard(0, 1, lambda value: [value])
"""For one process that goes through a model weight by weight."""


def defer(model: nn.Module, name: str, reader: Reader) -> None:
    """Note where the values of the model's parameter of that name come from."""
    owner, _, own_name = name.rpartition(".")
    module = model.get_submodule(owner)
    vars(module).setdefault(_READERS, {})[own_name] = _in_precision(reader, getattr(module, own_name).dtype)


def is_deferred(module: nn.Module) -> bool:
    return _READERS in vars(module)


def reader_of(module: nn.Module, name: str) -> Reader:
    """Of one of a deferred module's own parameters."""
    reader: Reader = vars(module)[_READERS][name]
    return reader


def readers(model: nn.Module) -> dict[Tensor, Reader]:
    """For each parameter that has no values yet, what reads them in its precision."""
    noted = reversed(list(_noted(model)))  # Of tied weights, the first one's reader counts.
    return {weight: _in_precision(reader, weight.dtype) for weight, reader in noted if weight.is_meta}


def values_of(model: nn.Module) -> Callable[[Tensor, slice], Tensor]:
    """Returns what gives some rows of any of an unsharded model's parameters, whether or not it has been read."""
    unread = readers(model)
    return lambda weight, rows: unread[weight](rows) if weight in unread else weight.detach()[rows]


def read_weights(model: nn.Module, device: torch.device) -> None:
    """Give each parameter that has no values yet its own on that device. Of a sharded one, only this rank's rows."""
    filled = {weight: _filled(weight, reader, device) for weight, reader in readers(model).items()}
    for module in model.modules():
        vars(module).pop(_READERS, None)
        for name, weight in list(module.named_parameters(recurse=False, remove_duplicate=False)):
            if weight in filled:
                setattr(module, name, filled[weight])


@contextmanager
def stand_ins(model: nn.Module) -> Iterator[None]:
    """Let the unread weights seem to be in main memory, where each repeats one NaN and so takes no room.

    PEFT puts a new adapter on its base's device, and on the meta device it would lose its random values.
    """
    unread = list(readers(model))
    for weight in unread:
        _replace(weight, torch.full((), math.nan, dtype=weight.dtype).expand(weight.shape))
    try:
        yield
    finally:
        # A module that was copied meanwhile is unread too, unless it has been given values of its own.
        for weight in {*unread, *(weight for weight, _ in _noted(model))}:
            if weight[(0,) * weight.ndim].isnan():
                _replace(weight, torch.empty(weight.shape, dtype=weight.dtype, device="meta"))


def _noted(model: nn.Module) -> Iterator[tuple[Tensor, Reader]]:
    for module in model.modules():
        for name, reader in vars(module).get(_READERS, {}).items():
            if name in module._parameters:  # A matrix that has been packed since is no parameter any more.
                yield getattr(module, name), reader


def _in_precision(reader: Reader, dtype: torch.dtype) -> Reader:
    return lambda rows: reader(rows).to(dtype)


def _replace(weight: Tensor, values: Tensor) -> None:
    """In place, so that tied weights stay tied."""
    torch.utils.swap_tensors(weight, nn.Parameter(values, weight.requires_grad))


def _filled(weight: Tensor, reader: Reader, device: torch.device) -> nn.Parameter:
    rows, values = local_rows(weight), torch.empty_like(local(weight), device=device)
    if rows:
        values.copy_(reader(slice(rows.start, rows.stop)))
    if isinstance(weight, DTensor):
        # Not `from_local`, which would move an offloaded slice to the GPU.
        values = DTensor(values, weight._spec, requires_grad=False)
    return nn.Parameter(values, weight.requires_grad)
