"""Context parallelism as in DeepSpeed-Ulysses (Jacobs et al. 2023): several ranks share the tokens of one packed row.

Around attention they trade by all-to-all, so that there each rank has all tokens for its share of the heads.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.functional import pad

from components.models.attention_layout import AttentionOptions
from components.models.fast.prefix_tree import PrefixTree


class SharedRow:
    """One rank's slice of a packed row, and its attention layout. The last slices end in padding."""

    def __init__(self, tree: PrefixTree, group: Any) -> None:
        self._tree, self._group = tree, group
        self._rank, self._size = dist.get_rank(group), dist.get_world_size(group)
        self._length = -(-len(tree.tokens) // self._size)
        self.start = self._rank * self._length
        self.places = np.minimum(self.start + np.arange(self._length), len(tree.tokens) - 1)
        """The index in the whole row of each of this rank's tokens."""

    def has(self, places: np.ndarray) -> np.ndarray:
        """Whether each of these tokens of the whole row is in this rank's slice."""
        return places // self._length == self._rank

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: AttentionOptions) -> Tensor:
        if key.shape[1] < self._size:
            key, value = (each.repeat_interleave(self._size // each.shape[1], dim=1) for each in (key, value))
        if options.sinks is not None:
            options = replace(options, sinks=options.sinks.chunk(self._size)[self._rank])
        query, key, value = (self._all_tokens(each.to(value.dtype)) for each in (query, key, value))
        output = self._tree.attend(layer, query, key, value, options)[0]  # (all tokens, own heads, width)
        output = pad(output, (0, 0, 0, 0, 0, self._size * self._length - len(output)))
        by_rank = _AllToAll.apply(output.unflatten(0, (self._size, -1)), self._group)
        return by_rank.transpose(0, 1).flatten(1, 2)[None]

    def total(self, values: Tensor) -> Tensor:
        """The sum over the ranks. Each of them goes on to compute the same loss, so the gradient passes unchanged."""
        summed: Tensor = _Total.apply(values, self._group)
        return summed

    def _all_tokens(self, states: Tensor) -> Tensor:
        """From (1, heads, own tokens, width) to (1, own heads, all tokens, width)."""
        by_rank: Tensor = _AllToAll.apply(states[0].unflatten(0, (self._size, -1)).transpose(1, 2), self._group)
        return by_rank.flatten(0, 1)[: len(self._tree.tokens)].transpose(0, 1)[None]


class _AllToAll(torch.autograd.Function):
    """Sends entry i of the first axis to rank i. The same exchange undoes it, and so carries the gradient back."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, group: Any) -> Tensor:
        ctx.group, values = group, values.contiguous()
        dist.all_to_all_single(received := torch.empty_like(values), values, group=group)
        return received

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _AllToAll.apply(grad, ctx.group), None


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, group: Any) -> Tensor:
        dist.all_reduce(total := values.clone(memory_format=torch.contiguous_format), group=group)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad, None
