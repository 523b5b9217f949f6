"""Decoding that computes, stores and reads a prompt's keys and values once for all the lanes that share it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from components.engines.kv_cache import KvCache
from components.engines.next_turns import NextTurns, Past
from components.engines.replay import Replay
from components.models.attention import hidden_states
from components.models.prefix_tree import PrefixTree, shared_length
from components.models.sight import Sight
from components.types import Picture

_PREFILL_TOKENS = {"cpu": 1024, "cuda": 8192}
_LEAST_REPLAYED_LANES = 32


class FastDecoder:
    """With `replay`, steps are padded to a few shapes, so that each recording serves many."""

    def __init__(self, model: Any, replay: Replay | None = None, sight: Sight | None = None) -> None:
        self._sight = sight or Sight(model)
        self._model, self._device, self._replay = model, model.device, replay
        self._cache = KvCache(model)
        self._prompt_lengths, self._prompt_of_lane, self._own_lengths = np.zeros((3, 0), dtype=np.int64)
        self._first_positions = np.zeros(0, dtype=np.int64)
        """By lane, the rotary position of its first own token."""
        self._seats = 0
        self._pasts: Mapping[tuple[int, ...], Past] = {}

    def offer(self, pasts: Mapping[tuple[int, ...], Past]) -> None:
        """For the next `start`: by prompt, a cache that holds its beginning."""
        self._pasts = pasts

    def states(self, lane: int) -> Tensor:
        """A copy of all that the lane has read."""
        prompt = self._prompt_of_lane[lane]
        return self._cache.of_lane(prompt, self._prompt_lengths[prompt], lane, self._own_lengths[lane])

    def start(self, prompts: Sequence[tuple[int, ...]], pictures: Sequence[Picture] = ()) -> Tensor:
        pasts, self._pasts, at_once = self._pasts, {}, _PREFILL_TOKENS[self._device.type]
        fresh = sorted(set(prompts) - pasts.keys())
        continued = sorted(pasts, key=lambda prompt: (len(prompt) - pasts[prompt].useful_for(prompt), prompt))
        distinct = [*fresh, *continued]
        first = self._keep_live_prompts([len(prompt) for prompt in distinct])
        last_states = []
        for start, end in _runs(fresh, at_once) if fresh else ():
            tree = PrefixTree(distinct[start:end], self._device)
            paths = [torch.from_numpy(path).to(self._device) for path in tree.paths]
            layout = _Prefill(self._cache, tree, first + start, paths)
            hidden = self._sight.packed_states(tree, layout, distinct[start:end], pictures)
            last_states.append(hidden[[path[-1] for path in tree.paths]])
        for turns in NextTurns.in_runs(self._cache, first + len(fresh), continued, pasts, at_once):
            last_states.append(self._sight.packed_states(turns, turns, turns.prompts, pictures)[turns.ends])
        numbers = {prompt: number for number, prompt in enumerate(distinct)}
        chosen = np.array([numbers[prompt] for prompt in prompts])
        self._prompt_of_lane = np.concatenate([self._prompt_of_lane, first + chosen])
        positions = np.array(self._sight.next_positions(distinct, pictures))[chosen]
        self._first_positions = np.concatenate([self._first_positions, positions])
        self._own_lengths = np.pad(self._own_lengths, (0, len(prompts)))
        return self._model.get_output_embeddings()(torch.cat(last_states))[chosen]

    def step(self, parents: Sequence[int], tokens: Sequence[int]) -> Tensor:
        lanes = len(parents)
        padded = max(_LEAST_REPLAYED_LANES, 1 << (lanes - 1).bit_length()) if self._replay else lanes
        self._follow(np.array(parents), padded)
        per_lane = np.stack(
            [tokens, self._prompt_lengths[self._prompt_of_lane], self._own_lengths, self._first_positions]
        )
        seated, seat = self._seating()
        arrays = np.pad(per_lane, ((0, 0), (0, padded - lanes))), seated, np.resize(seat, padded * self._cache.heads)
        inputs = [torch.from_numpy(array) for array in arrays]
        if self._replay:
            logits = self._replay(self._logits, inputs, self._cache.memory)[:lanes]
        else:
            logits = self._logits(*(each.to(self._device) for each in inputs))
        self._own_lengths += 1
        return logits

    def _follow(self, parents: np.ndarray, room: int) -> None:
        """Give each lane its parent's cache. Only those that change place are copied."""
        self._prompt_of_lane, self._own_lengths = self._prompt_of_lane[parents], self._own_lengths[parents]
        self._first_positions = self._first_positions[parents]
        self._cache.make_room(room, self._own_lengths.max() + 1)
        moved = np.flatnonzero((parents != np.arange(len(parents))) & (self._own_lengths > 0))
        if len(moved):
            self._cache.copy_lanes(parents[moved], moved, self._own_lengths[moved].max())
        if (4 if self._replay else 2) * len(set(self._prompt_of_lane)) <= len(self._prompt_lengths):
            self._keep_live_prompts([])

    def _keep_live_prompts(self, new_lengths: list[int]) -> int:
        """Drop the prompts that no lane reads, and make room for new ones. Returns the number of the first new one."""
        live, self._prompt_of_lane = np.unique(self._prompt_of_lane, return_inverse=True)
        self._prompt_lengths = np.array([*self._prompt_lengths[live], *new_lengths])
        self._cache.keep_prompts(live, len(self._prompt_lengths), self._prompt_lengths.max())
        self._seats = 0
        return len(live)

    def _seating(self) -> tuple[np.ndarray, np.ndarray]:
        """A table of (prompt, head, seat): which (lane, head) sits in each place, and the place of each.

        An empty seat computes the first lane again, and is not read.
        """
        heads, counts = self._cache.heads, np.bincount(self._prompt_of_lane)
        self._seats = max(counts.max(), self._seats if self._replay else 0)
        order = self._prompt_of_lane.argsort(kind="stable")
        seat = np.empty_like(order)
        seat[order] = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
        places = ((self._prompt_of_lane[:, None] * heads + np.arange(heads)) * self._seats + seat[:, None]).ravel()
        seated = np.zeros(len(self._prompt_lengths) * heads * self._seats, dtype=np.int64)
        seated[places] = np.arange(len(places))
        return seated, places

    def _logits(self, per_lane: Tensor, seated: Tensor, seat: Tensor) -> Tensor:
        tokens, prompt_lengths, own_lengths, first_positions = per_lane
        whole = self._cache.own[0].shape[3]
        ends = (0, whole) if self._replay else (self._own_lengths.min(), self._own_lengths.max() + 1)
        layout = _Step(self._cache, prompt_lengths, own_lengths, seated, seat, *ends)
        hidden = hidden_states(self._model, tokens, first_positions + own_lengths, layout)
        logits: Tensor = self._model.get_output_embeddings()(hidden)
        return logits


def _runs(prompts: Sequence[tuple[int, ...]], most_tokens: int) -> Iterator[tuple[int, int]]:
    """Runs of the sorted prompts, each adding at most so many tokens to the tree of its first."""
    start = added = 0
    for number in range(1, len(prompts)):
        added += len(prompts[number]) - shared_length(prompts[number - 1], prompts[number])
        if added > most_tokens:
            yield start, number
            start, added = number, 0
    yield start, len(prompts)


@dataclass
class _Prefill:
    """The prompts' own attention, which fills the cache on the way."""

    cache: KvCache
    tree: PrefixTree
    first: int
    paths: list[Tensor]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
        self.cache.store_prompts(layer, self.first, torch.cat([key, value]), self.paths)
        return self.tree.attend(layer, query, key, value, scale, window)


@dataclass
class _Step:
    """One new token in each lane: one softmax over its prompt's scores and its own."""

    cache: KvCache
    prompt_lengths: Tensor
    own_lengths: Tensor
    seated: Tensor
    seat: Tensor
    least_own: int
    span: int
    """No lane's new token stands before `least_own`, and all stand before this."""
    _biases: dict[int | None, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._lanes = torch.arange(len(self.own_lengths), device=self.own_lengths.device)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
        _, heads, lanes, width = key.shape
        own = self.cache.own[layer]
        own[:, self._lanes, :, self.own_lengths] = torch.cat([key, value]).permute(2, 0, 1, 3).to(own.dtype)
        first = max(0, self.least_own + 1 - window) if window else 0
        own_keys, own_values = own[:, :lanes, :, first : self.span].flatten(1, 2)
        prompt_keys, prompt_values = self.cache.prompts[layer].flatten(1, 2)
        if window not in self._biases:
            self._biases[window] = self._bias(prompt_keys.shape[1], first, window)

        # The query heads that share a key head are so many queries to it.
        queries = query[0].transpose(0, 1).reshape(lanes * heads, -1, width).to(own.dtype)
        to_prompt = self._by_lane(_scores(self._by_prompt(queries, len(prompt_keys)), prompt_keys))
        scores = torch.cat([to_prompt, _scores(queries, own_keys)], dim=2)
        scores = self._biases[window].add(scores.view(lanes, -1, scores.shape[2]), alpha=scale).view_as(scores)
        on_prompt, on_own = scores.softmax(dim=2).to(own.dtype).tensor_split([prompt_keys.shape[1]], dim=2)
        from_prompt = self._by_lane(torch.bmm(self._by_prompt(on_prompt, len(prompt_keys)), prompt_values))
        return from_prompt.baddbmm_(on_own, own_values).to(query.dtype).view(1, lanes, -1, width)

    def _by_prompt(self, per_lane: Tensor, matrices: int) -> Tensor:
        return per_lane.index_select(0, self.seated).view(matrices, -1, per_lane.shape[2])

    def _by_lane(self, per_prompt: Tensor) -> Tensor:
        return per_prompt.view(len(self.seated), -1, per_prompt.shape[2]).index_select(0, self.seat)

    def _bias(self, prompt_span: int, first: int, window: int | None) -> Tensor:
        device = self._lanes.device
        before_end = self.prompt_lengths[:, None] - torch.arange(prompt_span, device=device)
        own_age = self.own_lengths[:, None] - torch.arange(first, self.span, device=device)
        visible = torch.cat([before_end > 0, own_age >= 0], dim=1)
        if window:
            visible &= torch.cat([before_end + self.own_lengths[:, None], own_age], dim=1) < window
        return torch.zeros_like(visible, dtype=torch.float32).masked_fill_(~visible, -torch.inf)[:, None]


def _scores(queries: Tensor, keys: Tensor) -> Tensor:
    """In float32 whatever the inputs: some models' scores run into the hundreds."""
    if queries.dtype == torch.float32:
        return torch.bmm(queries, keys.mT)
    return torch.bmm(queries, keys.mT, out_dtype=torch.float32)
