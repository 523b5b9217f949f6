"""Collectives for Python values. They travel as the bytes of `messages.encode`, so nothing is pickled."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist

from components.utils.messages import decode, encode


def all_gather(value: Any, group: dist.ProcessGroup | None, classes: Iterable[type] = ()) -> list[Any]:
    """Return the value of each rank of `group`, in the order of the ranks. Every rank of the group must call this.

    The group must carry CPU tensors, as gloo does. The values may hold instances of `classes`, and of no other class.
    """
    message = torch.frombuffer(bytearray(encode(value)), dtype=torch.uint8)  # [bytes]
    sizes = [torch.zeros(1, dtype=torch.int64) for _ in range(dist.get_world_size(group))]
    dist.all_gather(sizes, torch.tensor([len(message)]), group=group)
    padded = torch.nn.functional.pad(message, (0, int(max(sizes)) - len(message)))  # [bytes of the longest]
    received = [torch.empty_like(padded) for _ in sizes]
    dist.all_gather(received, padded, group=group)
    known = tuple(classes)
    return [decode(each[: int(size)].numpy().tobytes(), known) for each, size in zip(received, sizes, strict=True)]
