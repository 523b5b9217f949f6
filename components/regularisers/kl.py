"""Estimates of KL(policy, reference) from sampled tokens, with d = log policy - log reference."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.losses.base import Loss, Term, TokenStats, bounded
from components.types.needs import Need
from components.utils.bounds import Positive

if TYPE_CHECKING:
    from torch import Tensor


class KlEstimator(ABC):
    """An estimator of the KL divergence from one sampled token."""

    has_gradient = True
    """It is False if the estimate's gradient is 0 in expectation, so that it is useful only in the reward."""

    @abstractmethod
    def __call__(self, log_ratio: Tensor) -> Tensor:
        """Map d, of shape (tokens,), to the estimate at each token."""


class K1(KlEstimator):
    """KL ≈ d."""

    has_gradient = False

    def __call__(self, log_ratio: Tensor) -> Tensor:
        return log_ratio


class K2(KlEstimator):
    """KL ≈ d² / 2."""

    def __call__(self, log_ratio: Tensor) -> Tensor:
        return log_ratio.square() / 2


@dataclass(frozen=True)
class K3(KlEstimator):
    """KL ≈ exp(-d) + d - 1, and at most `cap`."""

    cap: Positive | None = None

    def __call__(self, log_ratio: Tensor) -> Tensor:
        estimate = (-log_ratio).expm1() + log_ratio
        return estimate if self.cap is None else estimate.clamp(max=self.cap)


@dataclass(frozen=True)
class KlPenalty(Loss):
    """L = beta × the estimate of KL(policy, reference)."""

    beta: float
    estimator: KlEstimator

    needs = (Need.REFERENCE,)

    def __call__(self, tokens: TokenStats) -> Term:
        kl = self.estimator(bounded(tokens.logprobs - tokens[Need.REFERENCE]))
        return Term(self.beta * kl, {"policy/kl": kl})
