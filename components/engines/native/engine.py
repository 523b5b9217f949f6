"""The built-in engine: its own copy of the model, on the trainer's device."""

import copy
import itertools
import math
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from components.engines.base import Completion, Engine, Request
from components.engines.native import adapters
from components.engines.native.capabilities import refused_in_decoding
from components.engines.native.cuda_graphs import CudaGraphs
from components.engines.native.fast_decoder import FastDecoder
from components.engines.native.next_turns import CachedPrefix
from components.engines.native.plain_decoder import PlainDecoder
from components.engines.native.projections import Projections
from components.engines.native.sampling import draw_from, kept_tokens, shaped
from components.engines.native.served_model import ServedModel
from components.models.policy import Policy
from components.models.quantization.packed import shared_with
from components.types import ImageSource, Routes, StopReason, Supports, TokenArray
from components.utils.devices import current_device

_ADMITTED_SHARE, _KEPT_SHARE = 0.75, 0.9
"""Shares of the KV cache's budget: requests are admitted up to the first, and preempted down to the second."""


class Decoder(Protocol):
    """Holds sequences in numbered slots, and computes their next-token logits, shaped (slots, vocabulary)."""

    def start(self, prompts: Sequence[tuple[int, ...]], images: Sequence[ImageSource] = ()) -> Tensor:
        """Prefill each prompt into a new slot after the existing ones, and return the logits of the new slots."""

    def step(self, parents: Sequence[int], tokens: Sequence[int]) -> Tensor:
        """Make slot i the sequence that was in slot `parents[i]`, followed by `tokens[i]`. Return all slots' logits."""


@dataclass
class _Row:
    request: Request
    completion: Completion
    random: np.random.Generator
    slot: int = 0
    prefill: Hashable = None
    """An identity that is equal for the rows whose prompt is stored once in the KV cache."""
    prefilled: int = 0
    """How many of the row's tokens belong to that stored prompt."""
    routes: list[np.ndarray] = field(default_factory=list)
    """In pieces of (tokens, layers with experts, experts per token), the experts of all tokens that have been read."""
    kept: list[TokenArray] = field(default_factory=list)
    """For each sampled token, those that top-p and top-k kept."""

    @property
    def length(self) -> int:
        return len(self.request.prompt) + len(self.completion.tokens)


class NativeEngine(Engine):
    """Decodes up to `max_sequences` requests at a time. Each `poll` adds one token to each of them.

    Requests that are alike so far share a slot, and part where they draw different tokens.

    The KV cache holds at most `cache_tokens` live tokens, unless one request alone has more. When it is full, the
    latest requests wait, and are later read again. That depends on counts of tokens alone, so a run can be repeated.
    """

    stops_early = True
    prefills_apart = True

    def __init__(
        self, model: Any, policy: Policy, stop_tokens: Collection[int], max_sequences: int, cache_tokens: int | None
    ) -> None:
        """`model` is the engine's own, in the architecture of `policy`, whose savings it has too."""
        on_gpu, savings = model.device.type == "cuda", policy.savings
        uses_kernels = savings.cpu_kernels and not on_gpu
        self.refused = dict(refused_in_decoding(policy.capabilities, uses_kernels)) if savings.enabled else {}
        """Why one of the engine's savings does not hold for this model, by the name of its switch."""
        self._savings = savings = savings.without(*self.refused)
        self._model = model
        self._served = ServedModel(model, savings, policy.capabilities, reports_routes=policy.replays_routing)
        self._stop_tokens = stop_tokens
        self._max_sequences = max_sequences
        self._cache_tokens = cache_tokens or math.inf
        # A GPU's step takes about as long with fewer slots, and every new number of them would be recorded anew.
        self._may_share_slots = savings.shared_responses and not on_gpu
        self.cuda_graphs = CudaGraphs(model.device) if savings.cuda_graphs and on_gpu else None
        self._projections = Projections(model, self._served.kernels) if savings.fused_projections else None
        self._version = -1
        self._adapter: list[adapters.Handle] = []
        self._tickets = itertools.count()
        self._queue: list[_Row] = []
        self._rows: list[_Row] = []
        self._decoder: Decoder | None = None
        self._guided: Callable[[], Decoder] | None = None
        self._is_masked = False
        self._prefixes: dict[int, CachedPrefix] = {}

    def decoder(self, *, for_images: bool = True) -> Decoder:
        """Return a new, empty decoder that uses the engine's current weights."""
        if self._savings.paged_cache and (self._served.vision.packs_images or not for_images):
            return FastDecoder(self._served, self.cuda_graphs)
        return PlainDecoder(self._served, can_reorder="shared_prompts" not in self.refused)

    def report_no_routes(self) -> None:
        """For an engine that serves other weights than the policy's, whose experts an update must not use."""
        self._served.experts = 0

    def guided(self, make: Callable[[], Decoder], *, is_masked: bool = False) -> "NativeEngine":
        """Return an engine that samples from the logits of the decoders that `make` returns.

        It shares this one's weights. One that `is_masked` reports the tokens that its decoders have allowed.
        """
        other = copy.copy(self)
        other._guided, other._queue, other._rows, other._decoder = make, [], [], None
        other._is_masked = is_masked
        return other

    def submit(self, requests: Sequence[Request]) -> list[int]:
        rows = [
            _Row(request, Completion(ticket, [], [], [], StopReason.ABORTED), np.random.default_rng(request.seed))
            for request, ticket in zip(requests, self._tickets, strict=False)
        ]
        self._queue += rows
        return [row.completion.ticket for row in rows]

    @torch.inference_mode()
    def poll(self) -> list[Completion]:
        if not (self._rows or self._queue):
            return []
        with current_device(self._model.device):
            logits = self._next_logits()
        decodings = {row.slot: row.request.decoding for row in self._rows}
        uniforms = torch.tensor([row.random.random() for row in self._rows], dtype=torch.float64)
        slots = [row.slot for row in self._rows]
        by_slot = [decodings[slot] for slot in range(len(logits))]
        scores = shaped(logits, by_slot)
        tokens, logprobs = draw_from(scores, uniforms, slots, self._served.kernels)
        self._note_supports(scores)
        finished = []
        for row, token, logprob in zip(self._rows, tokens.tolist(), logprobs.tolist(), strict=True):
            completion = row.completion
            completion.tokens.append(token)
            completion.logprobs.append(logprob)
            completion.versions.append(self._version)
            request = row.request
            stops = token in self._stop_tokens or (request.until and request.until(completion.tokens))
            if stops or len(completion.tokens) == request.decoding.max_tokens:
                completion.stop_reason = StopReason.STOP if stops else StopReason.LENGTH
                finished.append(self._completed(row))
                self._keep_prefix(row)
        self._drop({completion.ticket for completion in finished})
        return finished

    def abort(self, tickets: Collection[int]) -> list[Completion]:
        ended = set(tickets)
        aborted = [self._completed(row) for row in self._rows + self._queue if row.completion.ticket in ended]
        self._queue = [row for row in self._queue if row.completion.ticket not in ended]
        self._drop(ended)
        return aborted

    def forget(self, dialogue: int) -> None:
        self._prefixes.pop(dialogue, None)

    def sleep(self) -> None:
        # Rows in flight are read again from their start.
        self._queue, self._rows, self._decoder = self._rows + self._queue, [], None
        self._prefixes.clear()

    @torch.no_grad()
    def load_weights(self, weights: Iterable[tuple[str, Tensor]], version: int) -> None:
        with self._projections.writable() if self._projections else nullcontext():
            unfilled = self._model.state_dict()
            filled = set()
            for name, weight in shared_with(self._model, weights):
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

        if not self._adapter or policy.adapter.modules_to_save:
            self.load_weights(lora.plain_weights(policy.model, trained=True), version)
        self._serve(version, adapters.attach(self._model, lora.factors(policy.model)))

    def _serve(self, version: int, adapter: list[adapters.Handle]) -> None:
        for handle in self._adapter:
            handle.remove()
        self._version, self._adapter = version, adapter
        self.sleep()  # Every cache belongs to the old weights.
        self._served.vision.forget()

    @property
    def _is_paged(self) -> bool:
        return isinstance(self._decoder, FastDecoder)

    @property
    def _stores_prompts_once(self) -> bool:
        return self._savings.paged_cache and not isinstance(self._decoder, PlainDecoder)

    def _next_logits(self) -> Tensor:
        if not self._served.vision.packs_images and self._is_paged and any(row.request.images for row in self._queue):
            self.sleep()
        if not self._decoder:
            has_images = any(row.request.images for row in self._queue)
            self._decoder = self._guided() if self._guided else self.decoder(for_images=has_images)
        self._preempt()
        logits = []
        if self._rows:
            logits.append(self._decoder.step(*self._fork()))
            self._note_routes(self._rows, first_slot=0)
        if joining := self._admit():
            first = len(logits[0]) if logits else 0
            prompts = [(*row.request.prompt, *row.completion.tokens) for row in joining]
            names: dict[tuple[int, ...], object] = {}
            for prompt, row in zip(prompts, joining, strict=True):
                row.prefilled = len(prompt)
                row.prefill = names.setdefault(prompt, object()) if self._stores_prompts_once else object()
            keys = [(prompt, row.request.decoding) for prompt, row in zip(prompts, joining, strict=True)]
            slots = self._alike(keys)
            for slot, numbers in enumerate(slots, start=first):
                for number in numbers:
                    joining[number].slot = slot
            dialogues = zip(prompts, (row.request.dialogue for row in joining), strict=True)
            prefixes = {prompt: self._prefixes.pop(name) for prompt, name in dialogues if name in self._prefixes}
            if isinstance(self._decoder, FastDecoder):
                self._decoder.offer(prefixes)
            images = [image for row in joining for image in row.request.images]
            logits.append(self._decoder.start([prompts[numbers[0]] for numbers in slots], images))
            self._note_routes(joining, first_slot=first)
            self._rows += joining
        return torch.cat(logits) if len(logits) > 1 else logits[0]

    def _note_routes(self, rows: Sequence[_Row], first_slot: int) -> None:
        """A row that is read again, after it was preempted or the weights changed, keeps its earlier routes."""
        if not (self._served.experts and isinstance(self._decoder, FastDecoder | PlainDecoder)):
            return
        for row in rows:
            routes = self._decoder.routes[row.slot - first_slot]
            row.routes.append(routes[-1:] if row.routes else routes)

    def _note_supports(self, scores: Tensor) -> None:
        decodings = ((row, row.request.decoding) for row in self._rows)
        asked = ((row, own) for row, own in decodings if own.reports_support and own.temperature)
        if rows := [row for row, own in asked if own.is_truncated or self._is_masked]:
            for row, kept in zip(rows, kept_tokens(scores[[row.slot for row in rows]]), strict=True):
                row.kept.append(TokenArray.of_integers(kept))

    def _completed(self, row: _Row) -> Completion:
        if row.kept:
            row.completion.supports = Supports.of(row.kept)
        if row.routes:
            row.completion.routes = Routes.of(np.concatenate(row.routes), self._served.experts)
        return row.completion

    def _admit(self) -> list[_Row]:
        """Take waiting rows into the batch.

        They are admitted several at a time, since each prefill is a forward pass.
        """
        free = self._max_sequences - len(self._rows)
        enough = min(len(self._queue), self._max_sequences // 4)
        if self._rows and not (self._savings.continuous_batching and free >= enough):
            return []
        count = self._count_with_room(self._queue[:free])
        joining, self._queue = self._queue[:count], self._queue[count:]
        return joining

    def _count_with_room(self, waiting: Sequence[_Row]) -> int:
        """Return how many of these rows fit into the KV cache. An idle engine always takes at least one."""
        room, prompts = _ADMITTED_SHARE * self._cache_tokens - _live_tokens(self._rows), set()
        for count, row in enumerate(waiting):
            is_shared = self._stores_prompts_once and not row.completion.tokens
            room -= 1 if is_shared and row.request.prompt in prompts else row.length + 1
            if room < 0:
                return count if self._rows else max(count, 1)
            if is_shared:
                prompts.add(row.request.prompt)
        return len(waiting)

    def _preempt(self) -> None:
        """Stay within the KV cache's budget: drop cached turns first, then send the newest rows back to the queue."""
        live = _live_tokens(self._rows)
        kept = sum(len(prefix.tokens) for prefix in self._prefixes.values())
        while self._prefixes and kept > _ADMITTED_SHARE * self._cache_tokens - live:
            kept -= len(self._prefixes.pop(next(iter(self._prefixes))).tokens)
        if live > self._cache_tokens:
            while len(self._rows) > 1 and _live_tokens(self._rows) > _KEPT_SHARE * self._cache_tokens:
                self._queue.insert(0, self._rows.pop())

    def _keep_prefix(self, row: _Row) -> None:
        if row.request.dialogue is not None and self._savings.kept_turns and isinstance(self._decoder, FastDecoder):
            read = (*row.request.prompt, *row.completion.tokens[:-1])
            routes = np.concatenate(row.routes) if row.routes else None
            self._prefixes[row.request.dialogue] = CachedPrefix(read, self._decoder.states(row.slot), routes)

    def _fork(self) -> tuple[list[int], list[int]]:
        """Return the parent slot and the new token of each slot.

        Sequences keep their slot if they can, to save copies.
        """
        keys = [(row.slot, row.completion.tokens[-1]) for row in self._rows]
        slots = self._alike(keys)
        placed: dict[int, list[int]] = {}
        moving = []
        for numbers in slots:
            parent, _ = keys[numbers[0]]
            if parent < len(slots) and parent not in placed:
                placed[parent] = numbers
            else:
                moving.append(numbers)
        slots = [placed.get(slot) or moving.pop() for slot in range(len(slots))]
        for slot, numbers in enumerate(slots):
            for number in numbers:
                self._rows[number].slot = slot
        return [keys[numbers[0]][0] for numbers in slots], [keys[numbers[0]][1] for numbers in slots]

    def _alike(self, keys: Sequence[Hashable]) -> list[list[int]]:
        """Group the indices of the rows that can share a slot."""
        slots: dict[Hashable, list[int]] = {}
        for number, key in enumerate(keys):
            slots.setdefault(key if self._may_share_slots and self._is_paged else number, []).append(number)
        return list(slots.values())

    def _drop(self, tickets: set[int]) -> None:
        self._rows = [row for row in self._rows if row.completion.ticket not in tickets]
        if not self._rows:
            self._decoder = None


def _live_tokens(rows: Sequence[_Row]) -> int:
    """Return the most tokens that the KV cache holds for these rows after their latest tokens are read."""
    prompts = {row.prefill: row.prefilled for row in rows}
    return sum(prompts.values()) + sum(row.length - row.prefilled for row in rows)
