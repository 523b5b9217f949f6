"""Decoding that computes, stores and reads a prompt's keys and values once for all the rows that share it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from components.models.attention import hidden_states
from components.models.prefix_tree import PrefixTree

_PREFILL_TOKENS = 4096
_HIDDEN = -1e30
"""Not -inf: a sliding window can pass beyond the whole prompt, and a softmax over nothing is NaN."""


class FastDecoder:
    """Attention has two parts, over the row's prompt and over its own response, joined by their softmax totals.

    Both caches are allocated once, as (layer, key or value, prompt or row, head, position, width).
    """

    def __init__(self, model: Any, prompts: Sequence[tuple[int, ...]], max_tokens: int) -> None:
        self._model = model
        self._device = model.device
        self._prompts = sorted(set(prompts))
        index = {prompt: number for number, prompt in enumerate(self._prompts)}
        self._prompt_of_row = np.array([index[prompt] for prompt in prompts])
        self._lengths = np.array([len(prompt) for prompt in self._prompts])
        self._max_tokens = max_tokens
        self._step = -1
        self._prompt_cache = self._row_cache = torch.empty(0)
        self._biases: dict[int | None, Tensor] = {}
        self._seat_rows()

    def first_logits(self) -> Tensor:
        last_states = []
        at_once = max(1, _PREFILL_TOKENS // int(self._lengths.max()))
        for start in range(0, len(self._prompts), at_once):
            tree = PrefixTree(self._prompts[start : start + at_once], self._device)
            hidden = hidden_states(self._model, tree.tokens, tree.positions, _Prefill(self, tree, start))
            last_states.append(hidden[[path[-1] for path in tree.paths]])
        return self._model.get_output_embeddings()(torch.cat(last_states))[self._tensor(self._prompt_of_row)]

    def next_logits(self, tokens: Tensor) -> Tensor:
        self._step += 1
        self._biases.clear()
        positions = self._tensor(self._lengths[self._prompt_of_row] + self._step)
        return self._model.get_output_embeddings()(hidden_states(self._model, tokens, positions, self))

    def keep(self, rows: Sequence[int]) -> None:
        """Go on with these rows, in this order. Only rows that change place are copied."""
        moved = [(place, row) for place, row in enumerate(rows) if place != row]
        if moved:
            filled = self._row_cache[..., : self._step + 1, :]
            filled[:, :, [place for place, _ in moved]] = filled[:, :, [row for _, row in moved]]
        self._prompt_of_row = self._prompt_of_row[list(rows)]
        live, renumbered = np.unique(self._prompt_of_row, return_inverse=True)
        if 2 * len(live) <= len(self._lengths):
            self._prompt_of_row, self._lengths = renumbered, self._lengths[live]
            self._prompt_cache = self._prompt_cache[:, :, self._tensor(live), :, : self._lengths.max()]
        self._seat_rows()

    def store_prompts(self, layer: int, first: int, states: Tensor, paths: Sequence[np.ndarray]) -> None:
        """Keep the keys and values, (2, heads, tokens, width), of the prompts from number `first` on."""
        if not self._prompt_cache.numel():
            layers, (_, heads, _, width) = self._model.config.num_hidden_layers, states.shape
            # A CPU multiplies such small matrices much faster in float32.
            options = {"dtype": states.dtype if states.is_cuda else torch.float32, "device": self._device}
            self._prompt_cache = torch.zeros(
                layers, 2, len(self._prompts), heads, self._lengths.max(), width, **options
            )
            self._row_cache = torch.empty(
                layers, 2, len(self._prompt_of_row), heads, self._max_tokens, width, **options
            )
        for number, path in enumerate(paths, start=first):
            self._prompt_cache[layer, :, number, :, : len(path)] = states[:, :, self._tensor(path)]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
        _, heads, rows, width = key.shape
        keys, values = self._row_cache[layer, :, :rows]
        keys[:, :, self._step], values[:, :, self._step] = key[0].transpose(0, 1), value[0].transpose(0, 1)
        # The query heads that share a key head are so many queries to it.
        queries = query[0].transpose(0, 1).reshape(rows, heads, -1, width).to(keys.dtype)
        recent = slice(max(0, self._step + 1 - window) if window else 0, self._step + 1)
        own, own_total = _attention(queries, keys[:, :, recent], values[:, :, recent], scale)

        prompts, seats = self._row_in_seat.shape
        seated = queries[self._row_in_seat].transpose(1, 2).reshape(prompts, heads, -1, width)
        keys, values = self._prompt_cache[layer]
        shared, shared_total = _attention(seated, keys, values, scale, self._bias(window))
        shared = shared.unflatten(2, (seats, -1))[self._prompt_index, :, self._seat_index]
        shared_total = shared_total.unflatten(2, (seats, -1))[self._prompt_index, :, self._seat_index]

        mixed = own.lerp(shared, (shared_total - own_total).sigmoid_()[..., None].to(own.dtype))
        return mixed.to(query.dtype).reshape(1, rows, -1, width)

    def _seat_rows(self) -> None:
        """Arrange the rows in a table by prompt. Empty seats compute row 0 again, and are not read."""
        taken = np.zeros(len(self._lengths), dtype=np.int64)
        seats = np.zeros_like(self._prompt_of_row)
        for row, prompt in enumerate(self._prompt_of_row):
            seats[row] = taken[prompt]
            taken[prompt] += 1
        table = np.zeros((len(taken), taken.max()), dtype=np.int64)
        table[self._prompt_of_row, seats] = np.arange(len(seats))
        self._row_in_seat, self._seat_index = self._tensor(table), self._tensor(seats)
        self._prompt_index = self._tensor(self._prompt_of_row)

    def _bias(self, window: int | None) -> Tensor:
        if window not in self._biases:
            position, length = np.arange(self._prompt_cache.shape[4]), self._lengths[:, None]
            visible = (position < length) & (length + self._step - position < (window or np.inf))
            self._biases[window] = self._tensor(np.where(visible, 0, _HIDDEN))[:, None, None].float()
        return self._biases[window]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)


class _Prefill:
    """The prompts' own attention, which fills the decoder's cache on the way."""

    def __init__(self, decoder: FastDecoder, tree: PrefixTree, first: int) -> None:
        self._decoder, self._tree, self._first = decoder, tree, first

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
        self._decoder.store_prompts(layer, self._first, torch.cat([key, value]), self._tree.paths)
        return self._tree.attend(layer, query, key, value, scale, window)


def _attention(
    queries: Tensor, keys: Tensor, values: Tensor, scale: float, bias: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The output, and the log of the softmax's total."""
    scores = (queries @ keys.mT).float().mul_(scale)
    if bias is not None:
        scores += bias
    peak = scores.amax(dim=-1, keepdim=True)
    masses = scores.sub_(peak).exp_()
    total = masses.sum(dim=-1, keepdim=True)
    return masses.div_(total).to(values.dtype) @ values, total.log_().add_(peak)[..., 0]
