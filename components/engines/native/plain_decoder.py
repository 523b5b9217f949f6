"""Decoding through a model's own forward pass and cache: right for any architecture."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from components.models.vision.inputs import VisionInputs
from components.types import ImageSource

_CACHE_NAMES = ("cache", "past_key_values", "cache_params")


@dataclass(eq=False)
class _Batch:
    tokens: Tensor
    images: Sequence[ImageSource]
    next_positions: Tensor
    cache: dict[str, Any] = field(default_factory=dict)


class PlainDecoder:
    """A decoder that batches the prompts of equal length, so that nothing is padded. Its sequences cannot fork.

    A slot that has been dropped idles in its batch until a third of that has been dropped.
    """

    def __init__(self, model: Any, vision: VisionInputs | None = None) -> None:
        self._model, self._vision = model, vision or VisionInputs(model)
        self._slots: list[tuple[_Batch, int]] = []

    def start(self, prompts: Sequence[tuple[int, ...]], images: Sequence[ImageSource] = ()) -> Tensor:
        by_length: dict[int, list[int]] = {}
        for slot, prompt in enumerate(prompts):
            by_length.setdefault(len(prompt), []).append(slot)
        places: dict[int, tuple[_Batch, int]] = {}
        for slots in by_length.values():
            own = [prompts[slot] for slot in slots]
            tokens = torch.tensor(own, device=self._model.device)
            batch = _Batch(tokens, images, tokens.new_tensor(self._vision.next_positions(own, images))[:, None])
            places |= {slot: (batch, row) for row, slot in enumerate(slots)}
        started = [places[slot] for slot in range(len(prompts))]
        self._slots += started
        return self._logits(started)

    def step(self, parents: Sequence[int], tokens: Sequence[int]) -> Tensor:
        self._slots = [self._slots[parent] for parent in parents]
        self._shed_idle_rows()
        latest = dict(zip(self._slots, tokens, strict=True))
        for batch in dict(self._slots):
            column = batch.tokens.new_tensor([[latest.get((batch, row), 0)] for row in range(len(batch.tokens))])
            batch.tokens = torch.cat([batch.tokens, column], dim=1)
        return self._logits(self._slots)

    def _shed_idle_rows(self) -> None:
        live: dict[_Batch, list[int]] = {}
        for batch, row in self._slots:
            live.setdefault(batch, []).append(row)
        moved: dict[tuple[_Batch, int], tuple[_Batch, int]] = {}
        for batch, rows in live.items():
            caches = batch.cache.values()
            if 3 * len(rows) <= 2 * len(batch.tokens) and all(hasattr(cache, "reorder_cache") for cache in caches):
                kept = batch.tokens.new_tensor(rows)
                batch.tokens, batch.next_positions = batch.tokens[kept], batch.next_positions[kept]
                for cache in caches:
                    cache.reorder_cache(kept)
                moved |= {(batch, row): (batch, new_row) for new_row, row in enumerate(rows)}
        self._slots = [moved.get(slot, slot) for slot in self._slots]

    def _logits(self, slots: Sequence[tuple[_Batch, int]]) -> Tensor:
        logits = {}
        for batch in dict(slots):
            unread = batch.tokens[:, -1:] if batch.cache else batch.tokens
            inputs = self._vision.padded_inputs(unread, () if batch.cache else batch.images)
            if batch.cache and "position_ids" in inputs:
                inputs["position_ids"], batch.next_positions = batch.next_positions, batch.next_positions + 1
            output = self._model(**inputs, use_cache=True, **batch.cache)
            batch.cache = next(({name: output[name]} for name in _CACHE_NAMES if name in output), {})
            logits[batch] = output.logits[:, -1].clone()
        return torch.stack([logits[batch][row] for batch, row in slots])
