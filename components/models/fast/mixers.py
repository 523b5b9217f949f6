"""Layers that mix tokens without attention, such as linear attention, state spaces and convolutions, in a packed row.

Such a mixer would carry its state from one sequence into the next. So it alone gets the sequences side by side, while
all other layers still see each shared prefix once.
"""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from components.models.current_pass import current

_MOST_PADDING = 1.25


def use_unpacking(model: nn.Module, mixers: Collection[str]) -> None:
    for name, mixer in model.named_modules():
        if name in mixers:
            mixer.forward = functools.partial(_unpacked, mixer.forward)


def by_similar_length(lengths: Sequence[int], most_padding: float) -> list[list[int]]:
    """Split the indices of `lengths` into batches that padding makes at most `most_padding` times as large."""
    batches: list[list[int]] = []
    longest = total = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        total += lengths[index]
        if batches and longest * (len(batches[-1]) + 1) <= most_padding * total:
            batches[-1].append(index)
        else:
            batches.append([index])
            longest = total = lengths[index]
    return batches


class Unpacking:
    """The sequences of a packed row as a few batches, padded on the right, where no real token reads the padding."""

    def __init__(self, paths: Sequence[np.ndarray], device: torch.device) -> None:
        """`paths` has for each sequence the indices of its tokens in the row."""
        batches = []
        for own in by_similar_length(list(map(len, paths)), _MOST_PADDING):
            longest = len(paths[own[0]])
            batches.append(np.stack([np.pad(paths[index], (0, longest - len(paths[index])), "edge") for index in own]))
        _, first_places = np.unique(np.concatenate([batch.ravel() for batch in batches]), return_index=True)
        self.batches = [torch.from_numpy(batch).to(device) for batch in batches]
        """Each is (sequences, length), and holds indices into the row."""
        self.places = torch.from_numpy(first_places).to(device)
        """(tokens): where each of the row's tokens first stands in those batches, laid end to end."""


def _unpacked(forward: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    layout: Any = current().layout
    if layout is None:
        return forward(*arguments, **named)
    unpacking: Unpacking = layout.unpacking
    outputs = []
    for batch in unpacking.batches:
        unpack = functools.partial(_side_by_side, batch, len(unpacking.places))
        own_arguments, own_named = tree_map_only(Tensor, unpack, (arguments, named))
        result = forward(*own_arguments, **own_named)
        outputs.append(tree_leaves(result)[0].flatten(0, 1))
    packed = torch.cat(outputs).index_select(0, unpacking.places)[None]
    return packed if isinstance(result, Tensor) else (packed, *result[1:])


def _side_by_side(batch: Tensor, tokens: int, argument: Tensor) -> Tensor:
    """An argument that has a value for each of the row's tokens, such as states or positions, for this batch."""
    if argument.shape[:2] != (1, tokens):
        return argument
    return argument[0].index_select(0, batch.flatten()).unflatten(0, batch.shape)
