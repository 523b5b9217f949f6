"""Estimates of KL(policy, reference) from sampled tokens, with d = log policy - log reference."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.losses.base import Loss, Term, TokenStats, bounded

if TYPE_CHECKING:
    from torch import Tensor


class KlEstimator(ABC):
    @abstractmethod
    def __call__(self, log_ratio: Tensor) -> Tensor: ...


class K2(KlEstimator):
    """d² / 2."""

    def __call__(self, log_ratio: Tensor) -> Tensor:
        return log_ratio.square() / 2


class K3(KlEstimator):
    """exp(-d) + d - 1 (Shao et al. 2024, equation 4)."""

    def __call__(self, log_ratio: Tensor) -> Tensor:
        return (-log_ratio).expm1() + log_ratio


@dataclass(frozen=True)
class KlPenalty(Loss):
    beta: float
    estimator: KlEstimator

    needs_reference = True

    def __call__(self, tokens: TokenStats) -> Term:
        assert tokens.reference_logprobs is not None
        kl = self.estimator(bounded(tokens.logprobs - tokens.reference_logprobs))
        return Term(self.beta * kl, {"policy/kl": kl})
