"""A paged KV cache, whose size follows the number of tokens in use."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

HELD_PER_LIVE_TOKEN = 1.6
"""How many positions a cache allocates at most for each token in use. Memory estimates rely on it."""

_ALIGNMENT = 8
"""A GPU's fast matrix kernels want lengths that are multiples of this."""
_GROWTH, _PADDING = 1.4, 1.1
_SMALL_CACHE_TOKENS = 2048
"""Below this size, shrinking a cache costs more than its empty positions do."""
_FIRST_PAGE_TOKENS = 32
_NONE = -1


class KvCache:
    """The KV cache of numbered sequences, in pages of equal size.

    Each layer has one tensor of (key or value, page, head, position, width). When the pages run out, or over half of
    their places are empty, everything moves to new ones. Their size is the largest that wastes little, so sequences of
    like length get one page each. Empty places hold finite numbers, so masking their scores is enough.
    """

    def __init__(self, model: Any, key_shape: tuple[int, int], dtype: torch.dtype, *, grows: bool) -> None:
        """`key_shape` is the number of key heads and their width."""
        self.heads, width = key_shape
        empty = torch.zeros(2, 0, self.heads, _ALIGNMENT, width, dtype=dtype, device=model.device)
        self.layers = [empty] * model.config.get_text_config().num_hidden_layers
        self.lengths = np.zeros(0, dtype=np.int64)
        self.memory = object()
        """An identity that is replaced whenever the tensors are reallocated, which invalidates CUDA graphs."""
        self._grows = grows
        self._table = np.zeros((0, 0), dtype=np.int64)
        """The page table, shaped (sequence, page of that sequence). An entry is a page's number, or `_NONE`."""

    @property
    def page_count(self) -> int:
        return self.layers[0].shape[1]

    @property
    def page_size(self) -> int:
        return self.layers[0].shape[3]

    def arrange(self, parents: np.ndarray, lengths: np.ndarray) -> None:
        """From now on sequence i has room for `lengths[i]` tokens, and begins with what sequence `parents[i]` held.

        Sequences beyond `parents` start empty.
        """
        capacity = self.page_count * self.page_size
        needed = _pages(lengths, self.page_size)
        is_full = needed.sum() > self.page_count
        if is_full or capacity > max(2 * lengths.sum(), _SMALL_CACHE_TOKENS):
            count, size = self._best_pages(lengths)
            if is_full or count * size <= 0.8 * capacity:
                self._move(parents, lengths, count, size)
                return
        table = np.full((len(lengths), max(needed.max(), self._table.shape[1])), _NONE)
        table[: len(parents), : self._table.shape[1]] = self._table[parents]
        # A parent's first child keeps its pages, and any other gets copies.
        forks = np.setdiff1d(np.arange(len(parents)), np.unique(parents, return_index=True)[1])
        originals = table[forks]
        table[forks] = _NONE
        missing = (np.arange(table.shape[1]) < needed[:, None]) & (table == _NONE)
        table[missing] = np.setdiff1d(np.arange(self.page_count), table[table != _NONE])[: missing.sum()]
        if (copied := originals != _NONE).any():
            source, target = self._on_device(originals[copied], table[forks][copied])
            for states in self.layers:
                filled = states[:, :, :, : self.lengths[parents[forks]].max()]
                filled[:, target] = filled[:, source]
        self._table, self.lengths = table[:, : needed.max()], lengths

    def add_empty(self, count: int) -> None:
        self.lengths = np.pad(self.lengths, (0, count))
        self._table = np.pad(self._table, ((0, count), (0, 0)), constant_values=_NONE)

    def locate(self, sequences: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the page of each of these tokens, and its offset in that page."""
        return self._table[sequences, positions // self.page_size], positions % self.page_size

    def locations(self, sequences: np.ndarray) -> tuple[Tensor, ...]:
        """Return the pages and offsets of all tokens of these sequences, one sequence after another."""
        return self._on_device(*self.locate(*_tokens_of(sequences, self.lengths[sequences])))

    def write(self, layer: int, locations: tuple[Tensor, ...], states: Tensor) -> None:
        """Store `states`, shaped (token, key or value, head, width), at these locations."""
        pages, offsets = locations
        self.layers[layer][:, pages, :, offsets] = states.to(self.layers[layer].dtype)

    def read(self, sequence: int) -> Tensor:
        """Return a copy of one sequence's cache, shaped (layer, key or value, head, position, width)."""
        pages, offsets = self.locations(np.array([sequence]))
        return torch.stack([states[:, pages, :, offsets] for states in self.layers]).permute(0, 2, 3, 1, 4)

    def page_table(self, sequences: np.ndarray) -> np.ndarray:
        """Return a row for each of these sequences: its length, and then its pages."""
        return np.ascontiguousarray(np.column_stack([self.lengths, self._table])[sequences])

    def owners(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pages that are in use, the sequence that each belongs to, and the position of its first token."""
        sequences, ordinals = np.nonzero(self._table != _NONE)
        return self._table[sequences, ordinals], sequences, ordinals * self.page_size

    def _best_pages(self, lengths: np.ndarray) -> tuple[int, int]:
        """How many pages to hold for these sequences, and of which size."""
        planned = np.ceil(lengths * _GROWTH).astype(np.int64) if self._grows else lengths
        allowed = _PADDING * _pages(planned, _ALIGNMENT).sum() * _ALIGNMENT
        least = _SMALL_CACHE_TOKENS if self._grows else 0
        size = _aligned(max(planned.max(), _FIRST_PAGE_TOKENS if self._grows else 1))
        while _pages(planned, size).sum() * size > max(allowed, least):
            size = _aligned(size // 2)
        return max(int(_pages(planned, size).sum()), least // size), size

    def _move(self, parents: np.ndarray, lengths: np.ndarray, count: int, size: int) -> None:
        """Reallocate the cache as `count` pages of `size`. It goes layer by layer, so that little is held twice."""
        children, positions = _tokens_of(np.arange(len(parents)), self.lengths[parents])
        old_pages, old_offsets = self._on_device(*self.locate(parents[children], positions))
        needed = _pages(lengths, size)
        self._table, self.lengths = np.full((len(lengths), needed.max()), _NONE), lengths
        self._table[np.arange(needed.max()) < needed[:, None]] = np.arange(needed.sum())
        locations = self._on_device(self._table[children, positions // size], positions % size)
        for layer, states in enumerate(self.layers):
            self.layers[layer] = states.new_zeros(2, count, self.heads, size, states.shape[4])
            self.write(layer, locations, states[:, old_pages, :, old_offsets])
        self.memory = object()

    def _on_device(self, *arrays: np.ndarray) -> tuple[Tensor, ...]:
        return tuple(torch.from_numpy(array).to(self.layers[0].device) for array in arrays)


def _pages(lengths: np.ndarray, size: int) -> np.ndarray:
    return -(-lengths // size)


def _aligned(length: int) -> int:
    return int(length + -length % _ALIGNMENT)


def _tokens_of(sequences: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sequence and the position of each token."""
    return np.repeat(sequences, lengths), np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
