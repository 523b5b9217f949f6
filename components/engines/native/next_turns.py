"""Prefilling only the tokens that a dialogue has gained since its last turn, whose KV cache was kept."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from components.engines.native.kv_cache import KvCache
from components.models.attention_layout import AttentionOptions
from components.models.fast.attention import masked_attention
from components.models.fast.prefix_tree import shared_length

Tokens = tuple[int, ...]
_MOST_KEYS_PER_NEW_TOKEN = 16
"""A batch's keys are padded to its longest dialogue, so this bounds what one long dialogue costs the short ones."""


@dataclass(frozen=True)
class CachedPrefix:
    tokens: Tokens
    states: Tensor
    routes: np.ndarray | None = None
    """(tokens, layers with experts, experts per token), where the engine reports them."""

    def useful_for(self, prompt: Tokens) -> int:
        """Return how many tokens of the prompt need no prefill. Its last token always does, for its logits."""
        return min(shared_length(self.tokens, prompt), len(prompt) - 1)


class NextTurns:
    """The attention layout of several prompts' new tokens. The prompts are the cache's sequences from `first` on."""

    def __init__(self, cache: KvCache, first: int, prompts: Sequence[Tokens], prefixes: Sequence[CachedPrefix]) -> None:
        self._cache, self._locations = cache, cache.locations(np.arange(first, first + len(prompts)))
        self._prefixes = [
            prefix.states[:, :, :, : prefix.useful_for(each)] for prefix, each in zip(prefixes, prompts, strict=True)
        ]
        known = np.array([states.shape[3] for states in self._prefixes])
        counts = np.array([len(prompt) for prompt in prompts]) - known
        rows, starts = np.repeat(np.arange(len(prompts)), counts), counts.cumsum() - counts
        columns = np.arange(len(rows)) - starts[rows]
        tokens = np.concatenate([prompt[begin:] for prompt, begin in zip(prompts, known, strict=True)])
        # Attention is padded to the longest. A place of padding repeats its row's last token, and is not read.
        padded = starts[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
        everywhere = np.nonzero(np.arange(max(map(len, prompts))) < (known + counts)[:, None])
        arrays = tokens, known[rows] + columns, starts + counts - 1, rows, columns, padded, np.stack(everywhere)
        self.prompts, self.paths = prompts, np.split(np.arange(len(rows)), starts[1:])
        device = self._prefixes[0].device
        self.tokens, self.positions, self.ends, self._rows, self._columns, self._padded, self._everywhere = (
            torch.from_numpy(array).to(device) for array in arrays
        )
        self._ages = self.positions[self._padded][:, None, :, None] - torch.arange(
            max(map(len, prompts)), device=device
        )

    @classmethod
    def in_runs(
        cls,
        cache: KvCache,
        first: int,
        prompts: Sequence[Tokens],
        prefixes: Mapping[Tokens, CachedPrefix],
        most_tokens: int,
    ) -> Iterator["NextTurns"]:
        """Split the prompts, which are sorted by their number of new tokens, into batches of bounded size."""
        new, start = [len(prompt) - prefixes[prompt].useful_for(prompt) for prompt in prompts], 0
        for end in range(1, len(prompts) + 1):
            longest = max(map(len, prompts[start : end + 1]))
            is_large = (end + 1 - start) * longest > _MOST_KEYS_PER_NEW_TOKEN * most_tokens
            if end == len(prompts) or (end + 1 - start) * new[end] > most_tokens or is_large:
                yield cls(cache, first + start, prompts[start:end], [prefixes[each] for each in prompts[start:end]])
                start = end

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: AttentionOptions) -> Tensor:
        states = self._prefixes[0].new_zeros(2, len(self._prefixes), key.shape[1], self._ages.shape[3], key.shape[3])
        for row, prefix in enumerate(self._prefixes):
            states[:, row, :, : prefix.shape[3]] = prefix[layer]
        states[:, self._rows, :, self.positions] = torch.cat([key, value]).permute(2, 0, 1, 3).to(states.dtype)
        self._cache.write(layer, self._locations, states[:, self._everywhere[0], :, self._everywhere[1]])
        visible = (self._ages >= 0) & (self._ages < options.window) if options.window else self._ages >= 0
        queries = query[0][:, self._padded].transpose(0, 1).to(states.dtype)
        mask = torch.zeros_like(visible, dtype=states.dtype).masked_fill_(~visible, -torch.inf)
        read = masked_attention(queries, states[0], states[1], mask, options)
        return read[self._rows, :, self._columns][None].to(query.dtype)
