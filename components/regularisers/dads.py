"""APO's difficulty-adaptive divergence shaping (Hong et al. 2025)."""

import math
from dataclasses import dataclass

from components.losses.base import Loss, Term, TokenStats, bounded
from components.regularisers.kl import K3
from components.types.needs import Need
from components.utils.bounds import NonNegative


@dataclass(frozen=True)
class Dads(Loss):
    """L = beta k3(lp - reference), times 1 - exp(-e p) for a response with A > 0 in a group with 0 < p < 1."""

    beta: NonNegative = 1e-3

    needs = (Need.REFERENCE,)

    def __call__(self, tokens: TokenStats) -> Term:
        rate, kl = tokens.success_rate, K3()(bounded(tokens.logprobs - tokens[Need.REFERENCE]))
        eased = (tokens.episode_mean(tokens.advantages) > 0) & (rate > 0) & (rate < 1)
        return Term(self.beta * (1 - eased * (-math.e * rate).exp()) * kl, {"dads/kl": kl})
