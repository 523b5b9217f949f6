"""How a value head's outputs give a value, and how they are trained towards the returns."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge

from components.errors import ConfigError
from components.losses.base import Loss, Term, TokenStats
from components.types.needs import OLD_VALUES, Need
from components.utils.bounds import Positive

if TYPE_CHECKING:
    from torch import Tensor


class ValueLoss(Loss):
    """A loss that trains the critic. It also defines how the head's outputs become a value."""

    needs = (Need.VALUES, OLD_VALUES, Need.RETURNS)

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The number of the head's outputs."""

    @abstractmethod
    def value(self, outputs: Tensor) -> Tensor:
        """Map the head's outputs, of shape (tokens, outputs), to values of shape (tokens,)."""

    def _term(self, tokens: TokenStats, values: Tensor) -> Term:
        value = self.value(tokens[Need.VALUES])
        return Term(
            values, {"critic/loss": values, "critic/value": value, "critic/error": (value - tokens[Need.RETURNS]).abs()}
        )


@dataclass(frozen=True)
class ClippedMse(ValueLoss):
    """L = max((V - return)², (clip(V, V_old - eps, V_old + eps) - return)²) / 2."""

    eps: Positive = 0.5

    outputs = 1

    def value(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0]

    def __call__(self, tokens: TokenStats) -> Term:
        value, old, returns = self.value(tokens[Need.VALUES]), tokens[OLD_VALUES], tokens[Need.RETURNS]
        clipped = value.clamp(old - self.eps, old + self.eps)
        return self._term(tokens, (value - returns).square().maximum((clipped - returns).square()) / 2)


@dataclass(frozen=True)
class HlGauss(ValueLoss):
    """L = the cross-entropy to a normal distribution around the return, cut into bins between low and high.

    Its deviation is sigma bin widths. V is the mean of the bins' centres. From Farebrother et al. 2024.
    """

    bins: Annotated[int, Ge(2)] = 51
    low: float = -1.5
    high: float = 1.5
    sigma: Positive = 0.75

    def __post_init__(self) -> None:
        if self.low >= self.high:
            raise ConfigError(f"algo.value_loss.low={self.low:g} has to be below algo.value_loss.high={self.high:g}.")

    @property
    def outputs(self) -> int:
        return self.bins

    def value(self, outputs: Tensor) -> Tensor:
        edges = self._edges(outputs)
        return (outputs.softmax(dim=1) * (edges[:-1] + edges[1:]) / 2).sum(dim=1)

    def __call__(self, tokens: TokenStats) -> Term:
        outputs, returns = tokens[Need.VALUES], tokens[Need.RETURNS]
        targets, spread = returns.clamp(self.low, self.high), self.sigma * (self.high - self.low) / self.bins
        masses = ((self._edges(outputs) - targets[:, None]) / (spread * math.sqrt(2))).erf().diff(dim=1)
        term = self._term(tokens, -(masses * outputs.log_softmax(dim=1)).sum(dim=1) / masses.sum(dim=1))
        return Term(term.values, {**term.metrics, "critic/out_of_range": targets != returns})

    def _edges(self, like: Tensor) -> Tensor:
        return like.new_tensor([self.low + (self.high - self.low) * edge / self.bins for edge in range(self.bins + 1)])
