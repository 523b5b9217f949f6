"""Decoding through a model's own forward pass and cache: right for any architecture."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_CACHE_NAMES = ("cache", "past_key_values", "cache_params")


class PlainDecoder:
    """Rows whose prompts have one length run together, so nothing is padded. A finished row idles in its batch."""

    def __init__(self, model: Any, prompts: Sequence[tuple[int, ...]]) -> None:
        self._model = model
        by_length: dict[int, list[int]] = {}
        for row, prompt in enumerate(prompts):
            by_length.setdefault(len(prompt), []).append(row)
        self._members = list(by_length.values())
        self._tokens = [torch.tensor([prompts[row] for row in rows], device=model.device) for rows in self._members]
        self._caches: list[dict[str, Any]] = [{} for _ in self._members]
        self._live = list(range(len(prompts)))

    def first_logits(self) -> Tensor:
        return self._logits()

    def next_logits(self, tokens: Tensor) -> Tensor:
        latest = dict(zip(self._live, tokens.tolist(), strict=True))
        for batch, rows in enumerate(self._members):
            column = tokens.new_tensor([[latest.get(row, 0)] for row in rows])
            self._tokens[batch] = torch.cat([self._tokens[batch], column], dim=1)
        return self._logits()

    def keep(self, rows: Sequence[int]) -> None:
        self._live = [self._live[row] for row in rows]

    def _logits(self) -> Tensor:
        live = set(self._live)
        logits: dict[int, Tensor] = {}
        for batch, rows in enumerate(self._members):
            if live.isdisjoint(rows):
                continue
            cache, tokens = self._caches[batch], self._tokens[batch]
            output = self._model(input_ids=tokens[:, -1:] if cache else tokens, use_cache=True, **cache)
            self._caches[batch] = next(({name: output[name]} for name in _CACHE_NAMES if name in output), {})
            logits |= dict(zip(rows, output.logits[:, -1].clone(), strict=True))
        return torch.stack([logits[row] for row in self._live])
