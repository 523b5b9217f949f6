"""A model's outputs at the sampled tokens. Each result is flat, one sequence after another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from components.kernels.library import Kernels, accepts
from components.models.fast.chunked_head import KEPT_ELEMENTS, Head, chosen_logprobs
from components.models.fast.context_parallel import SharedRow
from components.models.fast.cpu_head import chosen_logprobs_on_cpu
from components.models.moe.routing import Routing
from components.types import TokenSequence
from components.types.needs import Key, Need, Statistic

TokenOutputs = dict[Key, Tensor]


@dataclass(frozen=True)
class Predictions:
    """The sampled tokens that this rank computes. Each array has an entry for each."""

    places: np.ndarray
    """The place in the flattened batch of the token that it is predicted from."""
    targets: np.ndarray
    temperatures: np.ndarray
    numbers: np.ndarray
    """Its number among the sampled tokens of all ranks."""
    count: int
    """How many of those there are."""

    @classmethod
    def of(
        cls, sequences: Sequence[TokenSequence], paths: Sequence[np.ndarray], row: SharedRow | None
    ) -> "Predictions":
        """`paths` has for each sequence the places of its tokens in the flattened batch."""
        positions = [each.positions for each in sequences]
        places = np.concatenate([path[own - 1] for path, own in zip(paths, positions, strict=True)])
        targets = np.concatenate([each.tokens[own] for each, own in zip(sequences, positions, strict=True)])
        temperatures = np.concatenate([each.temperatures for each in sequences], dtype=np.float32)
        # A greedy response is scored as at temperature 1, since a shaper may need the log-probabilities of one.
        temperatures = np.where(temperatures == 0, np.float32(1), temperatures)
        count = len(places)
        if row is None:
            return cls(places, targets, temperatures, np.arange(count), count)
        # One more that is dropped again, so that a rank without sampled tokens goes through the same backward pass.
        own = np.flatnonzero(row.has(places))
        places, targets = np.append(places[own] - row.start, 0), np.append(targets[own], 0)
        return cls(places, targets, np.append(temperatures[own], np.float32(1)), np.append(own, count), count)


@dataclass(frozen=True)
class Forward:
    """A forward pass that has got as far as the head."""

    states: Tensor
    """(places, width): the head's input."""
    head: Head | Tensor
    """The head, which is still to be applied, or the logits of all places."""
    predictions: Predictions
    dtype: torch.dtype
    routing: Routing | None = None
    row: SharedRow | None = None
    kernels: Kernels | None = None

    def through(self, other_head: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply another head, such as a critic's, to the float32 state from which each token was predicted."""
        return self._joined(other_head(self.states.index_select(0, self._tensor(self.predictions.places)).float()))

    def logprobs(self, statistics: Sequence[Statistic]) -> TokenOutputs:
        """Return the log-probabilities of the sampled tokens, and these statistics of their distributions."""
        own = self.predictions
        if isinstance(self.head, Head):
            outputs = self._in_chunks(self.head, statistics)
        else:
            logits, targets = self.head.index_select(0, self._tensor(own.places)), self._tensor(own.targets).long()
            outputs = _of_logits(logits, self._tensor(own.temperatures), targets, statistics)
        return {key: self._joined(values) for key, values in outputs.items()}

    def expert_use(self, lengths: Sequence[int]) -> Tensor:
        """Return `Routing.use` for consecutive runs of so many sampled tokens."""
        assert self.routing
        owners = np.repeat(np.arange(len(lengths) + 1), [*lengths, 1])[self.predictions.numbers]
        use = self.routing.use(self._tensor(self.predictions.places), self._tensor(owners), len(lengths) + 1)[:-1]
        return self.row.total(use) if self.row else use

    def _in_chunks(self, head: Head, statistics: Sequence[Statistic]) -> TokenOutputs:
        """Tokens that follow the same prefix at the same temperature share one distribution."""
        own = self.predictions
        distributions, inverse = np.unique(np.stack([own.places, own.temperatures]), axis=1, return_inverse=True)
        places, temperatures = self._tensor(distributions[0]).long(), self._tensor(distributions[1]).float()
        rows, targets = self._tensor(inverse.ravel()), self._tensor(own.targets).long()
        hidden = self.states.index_select(0, places)
        suits_kernels = accepts(hidden) and head.bias is None and head.transform.softcap is None
        if self.kernels and suits_kernels and not statistics:
            chosen = chosen_logprobs_on_cpu(self.kernels, hidden.to(self.dtype), head, temperatures, rows, targets)
            return {Need.LOGPROBS: chosen}
        if not statistics:
            is_scaled = bool((distributions[1] != 1).any())
            chosen = chosen_logprobs(hidden, head, temperatures, rows, targets, self.dtype, is_scaled=is_scaled)
            return {Need.LOGPROBS: chosen}

        def of_tokens(rows: Tensor, targets: Tensor) -> TokenOutputs:
            logits = head.logits(hidden.index_select(0, rows).to(self.dtype))
            return _of_logits(logits, temperatures[rows], targets, statistics)

        at_once = max(1, KEPT_ELEMENTS[hidden.device.type] // len(head.weight))
        if len(rows) <= at_once:
            return of_tokens(rows, targets)
        # A statistic needs the whole vocabulary at once, so here it is the tokens that are taken a few at a time.
        chunks = zip(rows.split(at_once), targets.split(at_once), strict=True)
        parts = [checkpoint(of_tokens, *chunk, use_reentrant=False) for chunk in chunks]
        return {key: torch.cat([part[key] for part in parts]) for key in parts[0]}

    def _joined(self, values: Tensor) -> Tensor:
        """From this rank's tokens to those of all ranks that share the row."""
        if self.row is None:
            return values
        everyones = values.new_zeros(self.predictions.count + 1, *values.shape[1:])
        return self.row.total(everyones.index_copy(0, self._tensor(self.predictions.numbers), values)[:-1])

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.states.device)


def _of_logits(logits: Tensor, temperatures: Tensor, targets: Tensor, statistics: Sequence[Statistic]) -> TokenOutputs:
    logprobs = (logits.float() / temperatures[:, None]).log_softmax(dim=1)
    outputs: TokenOutputs = {Need.LOGPROBS: logprobs.gather(1, targets[:, None])[:, 0]}
    return outputs | {statistic: statistic(logprobs, targets) for statistic in statistics}
