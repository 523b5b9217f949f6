"""Sequences packed into one row without padding, in which each shared prefix appears once.

The tokens form a tree, laid out depth first. A token attends to its ancestors and keeps its depth as its position, so
its hidden state is the one that it has in any of the sequences that pass through it, and their gradients add up in it.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from components.models.attention_layout import AttentionOptions
from components.models.fast.attention import masked_attention
from components.models.fast.mixers import Unpacking

_BLOCK = {"cpu": 96, "cuda": 512}
"""The number of queries in one attention call: fewer waste less on masked pairs, and more need fewer calls."""


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """Return the length of the common prefix of two sequences."""
    length = min(len(first), len(second))
    different = np.flatnonzero(np.asarray(first[:length]) != np.asarray(second[:length]))
    return int(different[0]) if len(different) else length


class _Block(NamedTuple):
    queries: np.ndarray
    keys: np.ndarray


class TreeKernel(Protocol):
    """An attention kernel that has been prepared for one tree."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: AttentionOptions) -> Tensor | None:
        """As `Layout.attend`, or None if the tree has to compute attention block by block."""


class AttentionKernel(Protocol):
    """A faster way to compute a tree's attention, such as FlexAttention."""

    def on_tree(self, depth: Tensor, last_descendant: Tensor) -> TreeKernel:
        """Both are (tokens): each token's depth in the tree, and the index of the last token below it."""


class PrefixTree:
    def __init__(
        self,
        sequences: Sequence[Sequence[int]],
        device: torch.device,
        *,
        shared: bool = True,
        sparse: bool = True,
        kernel: AttentionKernel | None = None,
        most_shared: Callable[[int, int], int] | None = None,
    ) -> None:
        """`most_shared` limits how many tokens two sequences, given by their indices, may share."""
        paths: dict[int, np.ndarray] = {}
        tokens: list[int] = []
        previous: int | None = None
        path = np.arange(0)
        for index in sorted(range(len(sequences)), key=lambda index: tuple(sequences[index])):
            sequence = sequences[index]
            alike = 0
            if shared and previous is not None:
                alike = shared_length(sequences[previous], sequence)
                alike = min(alike, most_shared(previous, index)) if most_shared else alike
            path = np.concatenate([path[:alike], len(tokens) + np.arange(len(sequence) - alike)])
            tokens += sequence[alike:]
            paths[index], previous = path, index

        self._depth, self._last_descendant = np.zeros((2, len(tokens)), dtype=np.int64)
        for path in paths.values():
            self._depth[path] = np.arange(len(path))
            self._last_descendant[path] = path[-1]

        self.paths = [paths[index] for index in range(len(sequences))]
        """For each sequence, the indices of its tokens in the packed row."""
        self.tokens = torch.tensor(tokens, device=device)
        self.positions = torch.from_numpy(self._depth).to(device)
        self._blocks = self._split(_BLOCK[device.type] if sparse else len(tokens))
        self._keys = torch.from_numpy(np.concatenate([block.keys for block in self._blocks])).to(device)
        self._kernel = kernel and kernel.on_tree(self.positions, torch.from_numpy(self._last_descendant).to(device))
        self._masks: dict[int | None, list[Tensor]] = {}

    @functools.cached_property
    def unpacking(self) -> Unpacking:
        return Unpacking(self.paths, self.tokens.device)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: AttentionOptions) -> Tensor:
        window = options.window
        dtype = value.dtype  # Under autocast the rotary embedding has made the other two float32.
        query, key = query.to(dtype), key.to(dtype)
        if self._kernel and (output := self._kernel.attend(layer, query, key, value, options)) is not None:
            return output
        if window not in self._masks:
            self._masks[window] = [self._mask(block, window, dtype) for block in self._blocks]
        queries = query.split([len(block.queries) for block in self._blocks], dim=2)
        keys, values = (self._per_block(states) for states in (key, value))
        outputs = [
            masked_attention(q, k, v, mask, options).transpose(1, 2)
            for q, k, v, mask in zip(queries, keys, values, self._masks[window], strict=True)
        ]
        return torch.cat(outputs, dim=1)

    def _per_block(self, states: Tensor) -> tuple[Tensor, ...]:
        gathered = states[0].transpose(0, 1).index_select(0, self._keys).transpose(0, 1)[None]
        return gathered.split([len(block.keys) for block in self._blocks], dim=2)

    def _split(self, least: int) -> list[_Block]:
        """Split the row into blocks of queries.

        In depth-first order, a block attends only to itself and its first token's ancestors.
        """
        blocks, start, size = [], 0, len(self._depth)
        while start < size:
            ancestors = np.flatnonzero(self._last_descendant[:start] >= start)
            # A block is at least half as long as what it looks back on, so the gathered keys stay linear in size.
            end = min(size, start + max(least, len(ancestors) // 2))
            blocks.append(_Block(np.arange(start, end), np.concatenate([ancestors, np.arange(start, end)])))
            start = end
        return blocks

    def _mask(self, block: _Block, window: int | None, dtype: torch.dtype) -> Tensor:
        query, key = block.queries[:, None], block.keys[None, :]
        visible = (key <= query) & (query <= self._last_descendant[key])
        if window is not None:
            visible &= self._depth[query] - self._depth[key] < window
        hidden = torch.from_numpy(~visible).to(self.tokens.device)
        return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
