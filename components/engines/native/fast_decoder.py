"""Decoding with a paged KV cache, in which a prompt is computed and stored once for all the slots that share it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from components.engines.native.cpu_paged_attention import CpuPagedAttention
from components.engines.native.cuda_graphs import CudaGraphs
from components.engines.native.kv_cache import KvCache
from components.engines.native.next_turns import CachedPrefix, NextTurns
from components.engines.native.paged_attention import PagedAttention, by_query, page_readers
from components.engines.native.served_model import PREFILL_TOKENS, ServedModel
from components.models.attention_layout import AttentionOptions
from components.models.fast.cpu_attention import CpuAttention
from components.models.fast.prefix_tree import PrefixTree, shared_length
from components.types import ImageSource

_LEAST_GRAPH_SLOTS = 32


class FastDecoder:
    """A decoder with shared prompts.

    With `cuda_graphs`, steps are padded to a few shapes, so that graphs are reused.
    """

    def __init__(self, served: ServedModel, cuda_graphs: CudaGraphs | None = None) -> None:
        self._served, self._vision, self._device, self._cuda_graphs = served, served.vision, served.device, cuda_graphs
        # Without the kernels, a CPU multiplies such small matrices much faster in float32.
        dtype = served.model.dtype if served.kernels or served.device.type == "cuda" else torch.float32
        caches = (KvCache(served.model, served.key_shape, dtype, grows=each) for each in (False, True))
        self._prompts, self._responses = caches
        self.routes: Sequence[np.ndarray] = ()
        self._step_routes: Tensor | None = None
        """Of the latest step. A CUDA graph writes to the tensor that it was captured with."""
        self._prompt_of_slot, self._first_positions = np.zeros((2, 0), dtype=np.int64)
        """For each slot, the index of its prompt and the rotary position of its first generated token."""
        self._readers = 0
        """The largest number of slots that share one prompt."""
        self._prefixes: Mapping[tuple[int, ...], CachedPrefix] = {}

    def offer(self, prefixes: Mapping[tuple[int, ...], CachedPrefix]) -> None:
        """Give the next `start`, for some of its prompts, a KV cache that already holds their beginning."""
        self._prefixes = prefixes

    def states(self, slot: int) -> Tensor:
        """Return a copy of the slot's KV cache, shaped (layer, key or value, head, position, width)."""
        parts = [self._prompts.read(self._prompt_of_slot[slot])]
        if self._responses.lengths[slot]:
            parts.append(self._responses.read(slot))
        return torch.cat(parts, dim=3)

    def start(self, prompts: Sequence[tuple[int, ...]], images: Sequence[ImageSource] = ()) -> Tensor:
        prefixes, self._prefixes, at_once = self._prefixes, {}, PREFILL_TOKENS[self._device.type]
        fresh = sorted(set(prompts) - prefixes.keys())
        continued = sorted(prefixes, key=lambda prompt: (len(prompt) - prefixes[prompt].useful_for(prompt), prompt))
        distinct = [*fresh, *continued]
        first = self._keep_live_prompts([len(prompt) for prompt in distinct])
        self._readers = 0
        logits, routes, kernels = [], [], self._served.kernels
        runs = _runs(fresh, at_once) if fresh else []
        for start, end in runs:
            tree = PrefixTree(distinct[start:end], self._device, kernel=CpuAttention(kernels) if kernels else None)
            nodes = torch.from_numpy(np.concatenate(tree.paths)).to(self._device)
            layout = _Prefill(
                self._prompts, tree, self._prompts.locations(np.arange(first + start, first + end)), nodes
            )
            inputs = self._vision.packed_inputs(tree, distinct[start:end], images)
            own_logits, choices = self._served.packed(inputs, layout, [path[-1] for path in tree.paths])
            logits.append(own_logits)
            routes += _along(choices, tree.paths)
        for turns in NextTurns.in_runs(self._prompts, first + len(fresh), continued, prefixes, at_once):
            inputs = self._vision.packed_inputs(turns, turns.prompts, images)
            own_logits, choices = self._served.packed(inputs, turns, turns.ends)
            logits.append(own_logits)
            for prompt, new in zip(turns.prompts, _along(choices, turns.paths), strict=False):
                kept = prefixes[prompt].routes
                assert kept is not None
                routes.append(np.concatenate([kept[: len(prompt) - len(new)], new]))
        numbers = {prompt: number for number, prompt in enumerate(distinct)}
        chosen = np.array([numbers[prompt] for prompt in prompts])
        self._prompt_of_slot = np.concatenate([self._prompt_of_slot, first + chosen])
        positions = np.array(self._vision.next_positions(distinct, images))[chosen]
        self._first_positions = np.concatenate([self._first_positions, positions])
        self._responses.add_empty(len(prompts))
        self.routes = [routes[number] for number in chosen] if routes else ()
        return torch.cat(logits)[chosen]

    def step(self, parents: Sequence[int], tokens: Sequence[int]) -> Tensor:
        slots, own_lengths = np.arange(len(parents)), self._follow(np.array(parents))
        if kernels := self._served.kernels:
            layout = CpuPagedAttention(kernels, (self._prompts, self._responses), (self._prompt_of_slot, slots))
            inputs = torch.from_numpy(np.stack([tokens, self._first_positions + own_lengths]))[:, None]
            logits, self._step_routes = self._served.packed(self._vision.step_inputs(*inputs), layout)
        else:
            logits = self._step_in_torch(slots, own_lengths, tokens)
        self.routes = _along(self._step_routes, slots[:, None])
        return logits

    def _step_in_torch(self, slots: np.ndarray, own_lengths: np.ndarray, tokens: Sequence[int]) -> Tensor:
        uses_graphs = self._cuda_graphs is not None
        padded = max(_LEAST_GRAPH_SLOTS, 1 << (len(slots) - 1).bit_length()) if uses_graphs else len(slots)
        positions = self._prompts.lengths[self._prompt_of_slot] + own_lengths
        readers = [
            page_readers(self._prompts, self._slots_of_prompts(), positions, padded, all_pages=uses_graphs),
            page_readers(self._responses, slots[:, None], own_lengths, padded, all_pages=uses_graphs),
        ]
        locations = self._responses.locate(slots, own_lengths)
        writers = np.pad(slots, (0, padded - len(slots)))
        per_slot = np.stack([tokens, self._first_positions + own_lengths, slots, *locations])[:, writers]
        arrays = per_slot, *by_query(readers, padded * self._prompts.heads), *readers
        inputs = [torch.from_numpy(array) for array in arrays]
        if self._cuda_graphs:
            logits = self._cuda_graphs(self._logits, inputs, (self._prompts.memory, self._responses.memory))
        else:
            logits = self._logits(*(each.to(self._device) for each in inputs))
        return logits[: len(slots)]

    def _follow(self, parents: np.ndarray) -> np.ndarray:
        """Give each slot its parent's KV cache and room for one more token.

        Return how many tokens each had generated.
        """
        self._prompt_of_slot, self._first_positions = self._prompt_of_slot[parents], self._first_positions[parents]
        own_lengths = self._responses.lengths[parents]
        self._responses.arrange(parents, own_lengths + 1)
        if len(np.unique(self._prompt_of_slot)) < len(self._prompts.lengths):
            self._keep_live_prompts([])
        return own_lengths

    def _keep_live_prompts(self, new_lengths: list[int]) -> int:
        """Drop the prompts that no slot reads, and make room for new ones. Returns the number of the first new one."""
        live, self._prompt_of_slot = np.unique(self._prompt_of_slot, return_inverse=True)
        self._prompts.arrange(live, np.array([*self._prompts.lengths[live], *new_lengths]))
        return len(live)

    def _slots_of_prompts(self) -> np.ndarray:
        """Return the slots that read each prompt, shaped (prompt, reader) and padded with -1."""
        counts = np.bincount(self._prompt_of_slot)
        self._readers = max(counts.max(), self._readers if self._cuda_graphs else 0)
        table = np.full((len(counts), self._readers), -1)
        table[np.arange(self._readers) < counts[:, None]] = self._prompt_of_slot.argsort(kind="stable")
        return table

    def _logits(self, per_slot: Tensor, order: Tensor, offsets: Tensor, *readers: Tensor) -> Tensor:
        tokens, positions, writers, pages, page_offsets = per_slot
        caches = self._prompts, self._responses
        layout = PagedAttention(caches, readers, order, offsets, writers, (pages, page_offsets))
        logits, self._step_routes = self._served.packed(self._vision.step_inputs(tokens[None], positions[None]), layout)
        return logits


def _along(choices: Tensor | None, paths: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Return the experts of each path's tokens, or nothing where none are reported."""
    if choices is None:
        return []
    on_host = choices.cpu().numpy()
    return [on_host[path] for path in paths]


def _runs(prompts: Sequence[tuple[int, ...]], most_tokens: int) -> Iterator[tuple[int, int]]:
    """Split the sorted prompts into ranges, each adding at most `most_tokens` to its first prompt's prefix tree."""
    start = added = 0
    for number in range(1, len(prompts)):
        added += len(prompts[number]) - shared_length(prompts[number - 1], prompts[number])
        if added > most_tokens:
            yield start, number
            start, added = number, 0
    yield start, len(prompts)


@dataclass
class _Prefill:
    """The attention layout of a prefill, which also writes the prompts into the KV cache."""

    cache: KvCache
    tree: PrefixTree
    locations: tuple[Tensor, ...]
    nodes: Tensor
    """For each location in the cache, the index of its token in the prefix tree."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: AttentionOptions) -> Tensor:
        self.cache.write(layer, self.locations, torch.cat([key, value]).permute(2, 0, 1, 3)[self.nodes])
        return self.tree.attend(layer, query, key, value, options)
