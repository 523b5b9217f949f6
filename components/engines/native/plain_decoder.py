"""Decoding through a model's own forward pass and cache: right for any architecture."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from components.engines.native.served_model import PREFILL_TOKENS, ServedModel
from components.models.fast.mixers import by_similar_length
from components.models.fast.model_head import output_at
from components.types import ImageSource

PADDED_PREFILLS = 4
"""How many times `PREFILL_TOKENS` a batch's prompts may have. Batches cannot be joined, and each takes a pass."""
_CACHE_NAMES = ("cache", "past_key_values", "cache_params")
_MOST_PADDING = 1.5


@dataclass(eq=False)
class _Batch:
    tokens: Tensor
    """(rows, length), padded on the left."""
    real: Tensor | None
    """(rows, length): False at padding. None where there is none."""
    next_positions: Tensor
    """(rows, 1)."""
    images: Sequence[ImageSource]
    cache: dict[str, Any] = field(default_factory=dict)

    def keep(self, rows: Sequence[int]) -> None:
        """Make these its rows, of which one may stand several times."""
        kept = self.tokens.new_tensor(rows)
        self.tokens, self.next_positions = self.tokens[kept], self.next_positions[kept]
        self.real = None if self.real is None else self.real[kept]
        for cache in self.cache.values():
            cache.reorder_cache(kept)


class PlainDecoder:
    """A decoder with one forward pass a step for each batch of prompts that began together. Sequences cannot fork.

    Without the saving `mixed_lengths`, a batch has prompts of one length. With `shared_prompts`, a prompt is computed
    once and its cache copied. A slot that has been dropped idles in its batch until a third of that has been dropped.
    """

    def __init__(self, served: ServedModel, *, can_reorder: bool = True) -> None:
        """`can_reorder` is False for a model whose cache is known to go wrong when rows are taken out."""
        self._served, self._can_reorder = served, can_reorder
        self._slots: list[tuple[_Batch, int]] = []
        self.routes: Sequence[np.ndarray] = ()

    def start(self, prompts: Sequence[tuple[int, ...]], images: Sequence[ImageSource] = ()) -> Tensor:
        readers: dict[object, list[int]] = {}
        for slot, prompt in enumerate(prompts):
            readers.setdefault(prompt if self._served.savings.shared_prompts else slot, []).append(slot)
        slots_of = list(readers.values())
        started: dict[int, tuple[_Batch, int]] = {}
        logits, routes = {}, {}
        for numbers in self._batches([len(prompts[slots[0]]) for slots in slots_of]):
            batch = self._padded([prompts[slots_of[number][0]] for number in numbers], images)
            own_logits, own_routes = self._read(batch)
            rows = [(row, slot) for row, number in enumerate(numbers) for slot in slots_of[number]]
            if len(rows) > len(numbers):
                batch.keep([row for row, _ in rows])
            for new_row, (row, slot) in enumerate(rows):
                started[slot], logits[slot] = (batch, new_row), own_logits[row]
                if own_routes is not None:
                    routes[slot] = own_routes[row, -len(prompts[slot]) :]
        self._slots += [started[slot] for slot in range(len(prompts))]
        self.routes = [routes[slot] for slot in sorted(routes)]
        return torch.stack([logits[slot] for slot in range(len(prompts))])

    def step(self, parents: Sequence[int], tokens: Sequence[int]) -> Tensor:
        self._slots = [self._slots[parent] for parent in parents]
        self._shed_idle_rows()
        latest, logits, routes = dict(zip(self._slots, tokens, strict=True)), {}, {}
        for batch in dict(self._slots):
            column = batch.tokens.new_tensor([[latest.get((batch, row), 0)] for row in range(len(batch.tokens))])
            batch.tokens = torch.cat([batch.tokens, column], dim=1)
            if batch.real is not None:
                batch.real = torch.cat([batch.real, torch.ones_like(column, dtype=torch.bool)], dim=1)
            logits[batch], own_routes = self._read(batch)
            if own_routes is not None:
                routes[batch] = own_routes
        self.routes = [routes[batch][row, -1:] for batch, row in self._slots] if routes else ()
        return torch.stack([logits[batch][row] for batch, row in self._slots])

    def _batches(self, lengths: Sequence[int]) -> list[list[int]]:
        """Split the indices of prompts of these lengths into batches."""
        most_padding = _MOST_PADDING if self._served.savings.mixed_lengths else 1
        most_tokens, batches = PADDED_PREFILLS * PREFILL_TOKENS[self._served.device.type], []
        for numbers in by_similar_length(lengths, most_padding):
            at_once = max(1, most_tokens // lengths[numbers[0]])
            batches += [numbers[first : first + at_once] for first in range(0, len(numbers), at_once)]
        return batches

    def _padded(self, prompts: Sequence[tuple[int, ...]], images: Sequence[ImageSource]) -> _Batch:
        paddings = [max(map(len, prompts)) - len(prompt) for prompt in prompts]
        rows = [[*itertools.repeat(0, padding), *prompt] for padding, prompt in zip(paddings, prompts, strict=True)]
        tokens = torch.tensor(rows, device=self._served.device)
        real = torch.arange(tokens.shape[1], device=tokens.device) >= tokens.new_tensor(paddings)[:, None]
        positions = tokens.new_tensor(self._served.vision.next_positions(prompts, images))[:, None]
        return _Batch(tokens, real if any(paddings) else None, positions, images)

    def _shed_idle_rows(self) -> None:
        live: dict[_Batch, list[int]] = {}
        for batch, row in self._slots:
            live.setdefault(batch, []).append(row)
        moved: dict[tuple[_Batch, int], tuple[_Batch, int]] = {}
        for batch, rows in live.items():
            can_reorder = self._can_reorder and all(hasattr(cache, "reorder_cache") for cache in batch.cache.values())
            if can_reorder and 3 * len(rows) <= 2 * len(batch.tokens):
                batch.keep(rows)
                moved |= {(batch, row): (batch, new_row) for new_row, row in enumerate(rows)}
        self._slots = [moved.get(slot, slot) for slot in self._slots]

    def _read(self, batch: _Batch) -> tuple[Tensor, np.ndarray | None]:
        """Compute what the batch's cache lacks. Return the next logits, and the experts of each row's new tokens."""
        served = self._served
        if not batch.cache:
            inputs = served.vision.padded_inputs(batch.tokens, batch.images, batch.real)
        elif batch.real is None and not batch.images:
            inputs = {"input_ids": batch.tokens[:, -1:]}
        else:
            inputs = served.vision.step_inputs(batch.tokens[:, -1:], batch.next_positions)
            inputs |= {} if batch.real is None else {"attention_mask": batch.real.long()}
            batch.next_positions = batch.next_positions + 1
        with served.running() as routing:
            output = output_at(served.model, inputs | batch.cache | {"use_cache": True}, lambda states: states[:, -1:])
        batch.cache = next(({name: output[name]} for name in _CACHE_NAMES if name in output), {})
        routes = routing.choices().unflatten(0, (len(batch.tokens), -1)).short().cpu().numpy() if routing else None
        return output.logits[:, -1], routes
