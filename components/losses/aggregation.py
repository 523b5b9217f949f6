"""How the losses of an optimiser step's tokens become one number.

Each rule gives every episode the weight of one of its tokens. The weights are fixed from the whole optimiser step
before it is split, so no micro-batch, rank or skipped episode can change a denominator.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence


class Aggregation(ABC):
    @abstractmethod
    def weights(self, lengths: Sequence[int], max_length: int) -> list[float]:
        """`lengths` counts each episode's trained tokens, at least 1; `max_length` is the limit on a response."""


class TokenMean(Aggregation):
    def weights(self, lengths: Sequence[int], max_length: int) -> list[float]:
        total = sum(lengths)
        return [1 / total for _ in lengths]


class SeqMeanTokenMean(Aggregation):
    def weights(self, lengths: Sequence[int], max_length: int) -> list[float]:
        return [1 / (len(lengths) * length) for length in lengths]


class SeqMeanTokenSum(Aggregation):
    def weights(self, lengths: Sequence[int], max_length: int) -> list[float]:
        return [1 / len(lengths) for _ in lengths]


class TokenSumConst(Aggregation):
    def weights(self, lengths: Sequence[int], max_length: int) -> list[float]:
        return [1 / (len(lengths) * max_length) for _ in lengths]
