"""How the losses of an optimiser step's tokens become one number.

Each rule gives every episode the weight of one of its tokens. The weights are fixed from the whole optimiser step
before it is split, so no micro-batch, rank or skipped episode can change a denominator.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

Lengths = Sequence[Sequence[int]]
"""For each group, the number of trained tokens of each episode. No group is empty, and no length is 0."""


class Aggregation(ABC):
    """A rule for averaging the losses of tokens."""

    @abstractmethod
    def weights(self, groups: Lengths, max_length: int) -> list[float]:
        """For each episode, the weight of each of its tokens. `max_length` is the limit on a response's tokens."""


class TokenMean(Aggregation):
    """The mean over all tokens."""

    def weights(self, groups: Lengths, max_length: int) -> list[float]:
        return [1 / sum(map(sum, groups))] * _responses(groups)


class SeqMeanTokenMean(Aggregation):
    """The mean over each response's tokens, and then over the responses."""

    def weights(self, groups: Lengths, max_length: int) -> list[float]:
        responses = _responses(groups)
        return [1 / (responses * length) for lengths in groups for length in lengths]


class SeqMeanTokenSum(Aggregation):
    """The sum over each response's tokens, and then the mean over the responses."""

    def weights(self, groups: Lengths, max_length: int) -> list[float]:
        return [1 / _responses(groups)] * _responses(groups)


class TokenSumConst(Aggregation):
    """The sum over all tokens, divided by responses × sampling.max_tokens."""

    def weights(self, groups: Lengths, max_length: int) -> list[float]:
        return [1 / (_responses(groups) * max_length)] * _responses(groups)


class PromptMean(Aggregation):
    """The mean over each group's tokens, and then over the groups."""

    def weights(self, groups: Lengths, max_length: int) -> list[float]:
        return [1 / (len(groups) * sum(lengths)) for lengths in groups for _ in lengths]


class SeqSumTokenMean(Aggregation):
    """The mean over each response's tokens, summed within each group, and then the mean over the groups."""

    def weights(self, groups: Lengths, max_length: int) -> list[float]:
        return [1 / (len(groups) * length) for lengths in groups for length in lengths]


def _responses(groups: Lengths) -> int:
    return sum(map(len, groups))
