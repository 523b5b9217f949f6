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
    pictures: Sequence[ImageSource]
    next_positions: Tensor
    cache: dict[str, Any] = field(default_factory=dict)


class PlainDecoder:
    """Lanes whose prompts have one length run together, so nothing is padded. They cannot fork.

    A lane that has been dropped idles in its batch until a third of that has been dropped.
    """

    def __init__(self, model: Any, sight: VisionInputs | None = None) -> None:
        self._model, self._sight = model, sight or VisionInputs(model)
        self._lanes: list[tuple[_Batch, int]] = []

    def start(self, prompts: Sequence[tuple[int, ...]], pictures: Sequence[ImageSource] = ()) -> Tensor:
        by_length: dict[int, list[int]] = {}
        for lane, prompt in enumerate(prompts):
            by_length.setdefault(len(prompt), []).append(lane)
        places: dict[int, tuple[_Batch, int]] = {}
        for lanes in by_length.values():
            own = [prompts[lane] for lane in lanes]
            tokens = torch.tensor(own, device=self._model.device)
            batch = _Batch(tokens, pictures, tokens.new_tensor(self._sight.next_positions(own, pictures))[:, None])
            places |= {lane: (batch, row) for row, lane in enumerate(lanes)}
        started = [places[lane] for lane in range(len(prompts))]
        self._lanes += started
        return self._logits(started)

    def step(self, parents: Sequence[int], tokens: Sequence[int]) -> Tensor:
        self._lanes = [self._lanes[parent] for parent in parents]
        self._shed_idle_rows()
        latest = dict(zip(self._lanes, tokens, strict=True))
        for batch in dict(self._lanes):
            column = batch.tokens.new_tensor([[latest.get((batch, row), 0)] for row in range(len(batch.tokens))])
            batch.tokens = torch.cat([batch.tokens, column], dim=1)
        return self._logits(self._lanes)

    def _shed_idle_rows(self) -> None:
        live: dict[_Batch, list[int]] = {}
        for batch, row in self._lanes:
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
        self._lanes = [moved.get(lane, lane) for lane in self._lanes]

    def _logits(self, lanes: Sequence[tuple[_Batch, int]]) -> Tensor:
        logits = {}
        for batch in dict(lanes):
            unread = batch.tokens[:, -1:] if batch.cache else batch.tokens
            inputs = self._sight.padded_inputs(unread, () if batch.cache else batch.pictures)
            if batch.cache and "position_ids" in inputs:
                inputs["position_ids"], batch.next_positions = batch.next_positions, batch.next_positions + 1
            output = self._model(**inputs, use_cache=True, **batch.cache)
            batch.cache = next(({name: output[name]} for name in _CACHE_NAMES if name in output), {})
            logits[batch] = output.logits[:, -1].clone()
        return torch.stack([logits[batch][row] for batch, row in lanes])
