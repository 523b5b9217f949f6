"""The square root of the χ² divergence between whole responses (Laidlaw et al. 2024)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.losses.base import Loss, Term, TokenStats
from components.types.needs import Need
from components.utils.bounds import NonNegative

if TYPE_CHECKING:
    from torch import Tensor


_LINEAR_FROM, _MIN_DIVERGENCE = 10.0, 1e-4


@dataclass(frozen=True)
class SqrtChi2(Loss):
    """Adds beta √max(X, 1e-4) to the optimiser step's loss, with X its mean over responses of exp(D) + exp(-D) - 2.

    D is the response's sum of lp - reference. Beyond an exponent of 10, exp goes on as a straight line.
    """

    beta: NonNegative = 8e-4

    needs = (Need.REFERENCE, Need.WHOLE_STEP)

    def __call__(self, tokens: TokenStats) -> Term:
        distance = tokens.episode_sum(tokens.logprobs - tokens[Need.REFERENCE])
        each = (_exp(distance) + _exp(-distance) - 2) / tokens.lengths
        root = (each.sum() / (tokens.episode[-1] + 1)).clamp(min=_MIN_DIVERGENCE).sqrt().expand(len(each))
        return Term(self.beta * root / tokens.weights.sum(), {"policy/sqrt_chi2": root})


def _exp(exponent: Tensor) -> Tensor:
    """exp, continued linearly above `_LINEAR_FROM`, so that it cannot overflow and still has a gradient."""
    held = exponent.clamp(max=_LINEAR_FROM)
    return held.exp() * (1 + exponent - held)
