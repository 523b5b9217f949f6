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
from components.types import Supports, TokenSequence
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
    kept_owners: np.ndarray
    kept_tokens: np.ndarray
    """Each token that top-p or top-k kept, and the entry of the other arrays that it was kept for."""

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
        supports = [
            each.supports or Supports().between(0, len(own)) for each, own in zip(sequences, positions, strict=True)
        ]
        owners = np.repeat(np.arange(count), np.concatenate([each.counts for each in supports]))
        kept = np.concatenate([each.tokens for each in supports])
        if row is None:
            return cls(places, targets, temperatures, np.arange(count), count, owners, kept)
        # One more that is dropped again, so that a rank without sampled tokens goes through the same backward pass.
        own = np.flatnonzero(row.has(places))
        places, targets = np.append(places[own] - row.start, 0), np.append(targets[own], 0)
        temperatures, is_own = np.append(temperatures[own], np.float32(1)), np.isin(owners, own)
        owners, kept = np.searchsorted(own, owners[is_own]), kept[is_own]
        return cls(places, targets, temperatures, np.append(own, count), count, owners, kept)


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

    def of_sampled(self, values: Tensor) -> Tensor:
        """Of a tensor with a row for each place, the rows from which the sampled tokens were predicted."""
        return self._joined(values.index_select(0, self._tensor(self.predictions.places)))

    def sampled(self) -> Tensor:
        """The ids of the sampled tokens."""
        return self._joined(self._tensor(self.predictions.targets).long())

    def logprobs(self, statistics: Sequence[Statistic]) -> TokenOutputs:
        """Return the log-probabilities of the sampled tokens, and these statistics of their distributions.

        The first are normalised over the tokens that the sampler kept. A statistic is of the whole vocabulary.
        """
        own = self.predictions
        outputs = self._with_statistics(statistics) if statistics else {}
        if len(own.kept_tokens):
            owners = np.concatenate([np.arange(len(own.targets)), own.kept_owners])
            found = self._chosen(owners, np.concatenate([own.targets, own.kept_tokens]))
            sampled, kept = found.split([len(own.targets), len(own.kept_tokens)])
            outputs[Need.LOGPROBS] = sampled - _log_sums(kept, self._tensor(own.kept_owners), len(sampled))
        elif not statistics:
            outputs[Need.LOGPROBS] = self._chosen(np.arange(len(own.targets)), own.targets)
        return {key: self._joined(values) for key, values in outputs.items()}

    def expert_use(self, lengths: Sequence[int]) -> Tensor:
        """Return `Routing.use` for consecutive runs of so many sampled tokens."""
        assert self.routing
        owners = np.repeat(np.arange(len(lengths) + 1), [*lengths, 1])[self.predictions.numbers]
        use = self.routing.use(self._tensor(self.predictions.places), self._tensor(owners), len(lengths) + 1)[:-1]
        return self.row.total(use) if self.row else use

    def _chosen(self, owners: np.ndarray, tokens: np.ndarray) -> Tensor:
        """The log-probability of each of these tokens, in the distribution of the prediction that owns it."""
        head, targets = self.head, self._tensor(tokens).long()
        if not isinstance(head, Head):
            logits = head.index_select(0, self._tensor(self.predictions.places)).float()
            logprobs = (logits / self._tensor(self.predictions.temperatures)[:, None]).log_softmax(dim=1)
            return logprobs.flatten().index_select(0, self._tensor(owners) * logprobs.shape[1] + targets)
        hidden, temperatures, rows = self._distributions()
        rows = rows[self._tensor(owners)]
        if self.kernels and accepts(hidden) and head.bias is None and head.transform.softcap is None:
            return chosen_logprobs_on_cpu(self.kernels, hidden.to(self.dtype), head, temperatures, rows, targets)
        is_scaled = bool((self.predictions.temperatures != 1).any())
        return chosen_logprobs(hidden, head, temperatures, rows, targets, self.dtype, is_scaled=is_scaled)

    def _distributions(self) -> tuple[Tensor, Tensor, Tensor]:
        """The head's input and the temperature of each distinct distribution, and which one each prediction has.

        Tokens that follow the same prefix at the same temperature share one.
        """
        own = self.predictions
        distributions, inverse = np.unique(np.stack([own.places, own.temperatures]), axis=1, return_inverse=True)
        places, temperatures = self._tensor(distributions[0]).long(), self._tensor(distributions[1]).float()
        return self.states.index_select(0, places), temperatures, self._tensor(inverse.ravel())

    def _with_statistics(self, statistics: Sequence[Statistic]) -> TokenOutputs:
        own, head, targets = self.predictions, self.head, self._tensor(self.predictions.targets).long()
        if not isinstance(head, Head):
            logits = head.index_select(0, self._tensor(own.places))
            return _of_logits(logits, self._tensor(own.temperatures), targets, statistics)
        hidden, temperatures, rows = self._distributions()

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


def _log_sums(logprobs: Tensor, owners: Tensor, count: int) -> Tensor:
    """For each of `count` owners, the log of the total probability of its entries, or 0 if it has none."""
    zeros = logprobs.new_zeros(count)
    largest = zeros.scatter_reduce(0, owners, logprobs.detach(), "amax", include_self=False)
    sums = torch.ones_like(zeros).index_fill(0, owners, 0).index_add(0, owners, (logprobs - largest[owners]).exp())
    return largest + sums.log()


def _of_logits(logits: Tensor, temperatures: Tensor, targets: Tensor, statistics: Sequence[Statistic]) -> TokenOutputs:
    logprobs = (logits.float() / temperatures[:, None]).log_softmax(dim=1)
    outputs: TokenOutputs = {Need.LOGPROBS: logprobs.gather(1, targets[:, None])[:, 0]}
    return outputs | {statistic: statistic(logprobs, targets) for statistic in statistics}
