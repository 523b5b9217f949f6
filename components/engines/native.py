"""The built-in engine: its own copy of the model, on the trainer's device."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from components.engines import adapters
from components.engines.base import Completion, Engine, Request
from components.engines.fast_decoder import FastDecoder
from components.engines.plain_decoder import PlainDecoder
from components.engines.sampling import draw
from components.models.attention import use_layouts
from components.models.policy import Policy
from components.types import StopReason


class Decoder(Protocol):
    """Computes the next logits, (rows, vocabulary), of a batch of rows."""

    def first_logits(self) -> Tensor: ...

    def next_logits(self, tokens: Tensor) -> Tensor: ...

    def keep(self, rows: Sequence[int]) -> None: ...


@dataclass
class _Row:
    request: Request
    completion: Completion
    random: np.random.Generator


class NativeEngine(Engine):
    """Takes up to `max_sequences` requests from the queue at a time. Each `poll` adds one token to each of them."""

    def __init__(self, model: Any, stop_tokens: Collection[int], max_sequences: int, *, fast: bool) -> None:
        if fast:
            use_layouts(model)
        self._model = model
        self._stop_tokens = stop_tokens
        self._max_sequences = max_sequences
        self._fast = fast
        self._version = -1
        self._adapter: list[RemovableHandle] = []
        self._tickets = itertools.count()
        self._queue: list[_Row] = []
        self._rows: list[_Row] = []
        self._decoder: Decoder | None = None

    def submit(self, requests: Sequence[Request]) -> list[int]:
        rows = [
            _Row(request, Completion(ticket, [], [], [], StopReason.ABORTED), np.random.default_rng(request.seed))
            for request, ticket in zip(requests, self._tickets, strict=False)
        ]
        self._queue += rows
        return [row.completion.ticket for row in rows]

    @torch.inference_mode()
    def poll(self) -> list[Completion]:
        if self._decoder:
            latest = [row.completion.tokens[-1] for row in self._rows]
            logits = self._decoder.next_logits(torch.tensor(latest, device=self._model.device))
        elif self._queue:
            self._decoder = self._start_batch()
            logits = self._decoder.first_logits()
        else:
            return []
        uniforms = torch.tensor([row.random.random() for row in self._rows], dtype=torch.float64)
        tokens, logprobs = draw(logits, uniforms, [row.request.decoding for row in self._rows])
        finished = []
        for row, token, logprob in zip(self._rows, tokens.tolist(), logprobs.tolist(), strict=True):
            completion = row.completion
            completion.tokens.append(token)
            completion.logprobs.append(logprob)
            completion.versions.append(self._version)
            if token in self._stop_tokens or len(completion.tokens) == row.request.decoding.max_tokens:
                completion.stop_reason = StopReason.STOP if token in self._stop_tokens else StopReason.LENGTH
                finished.append(completion)
        self._drop({completion.ticket for completion in finished})
        return finished

    @torch.inference_mode()
    def abort(self, tickets: Collection[int]) -> list[Completion]:
        ended = set(tickets)
        aborted = [row.completion for row in self._rows + self._queue if row.completion.ticket in ended]
        self._queue = [row for row in self._queue if row.completion.ticket not in ended]
        self._drop(ended)
        return aborted

    @torch.no_grad()
    def load_weights(self, weights: Iterable[tuple[str, Tensor]], version: int) -> None:
        unfilled = self._model.state_dict()
        filled = set()
        for name, weight in weights:
            own = unfilled.pop(name)
            if own.data_ptr() not in filled:  # A tied head is its embedding.
                filled.add(own.copy_(weight).data_ptr())
        if stale := [name for name, own in unfilled.items() if own.data_ptr() not in filled]:
            raise ValueError(f"The engine got no weights for {stale}")
        self._serve(version, [])

    def sync(self, policy: Policy, version: int) -> None:
        if not policy.adapter:
            self.load_weights(policy.serving_weights(), version)
            return
        from components.models import lora

        if not self._adapter:
            self.load_weights(lora.base_weights(policy.model), version)
        self._serve(version, adapters.attach(self._model, lora.factors(policy.model)))

    def _serve(self, version: int, adapter: list[RemovableHandle]) -> None:
        for handle in self._adapter:
            handle.remove()
        self._version, self._adapter = version, adapter
        # Rows in flight are read again from their start: their cache belongs to the old weights.
        self._queue, self._rows, self._decoder = self._rows + self._queue, [], None

    def _start_batch(self) -> Decoder:
        self._rows, self._queue = self._queue[: self._max_sequences], self._queue[self._max_sequences :]
        prompts = [(*row.request.prompt, *row.completion.tokens) for row in self._rows]
        if not self._fast:
            return PlainDecoder(self._model, prompts)
        return FastDecoder(self._model, prompts, max(row.request.decoding.max_tokens for row in self._rows))

    def _drop(self, tickets: set[int]) -> None:
        """The last rows fill the gaps, so that few caches have to move."""
        going_on = [place for place, row in enumerate(self._rows) if row.completion.ticket not in tickets]
        if not going_on:
            self._rows, self._decoder = [], None
        elif self._decoder and len(going_on) < len(self._rows):
            staying = set(going_on)
            order = [place if place in staying else going_on.pop() for place in range(len(staying))]
            self._rows = [self._rows[place] for place in order]
            self._decoder.keep(order)
