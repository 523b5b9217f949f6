"""Soft adaptive policy optimisation (Gao et al. 2025)."""

from dataclasses import dataclass

from components.losses.base import Loss, Term, TokenStats
from components.utils.bounds import Positive


@dataclass(frozen=True)
class Sapo(Loss):
    """L = -A (4 / τ) sigmoid(τ (r - 1)), with τ = tau_positive where A > 0 and tau_negative otherwise."""

    tau_positive: Positive = 1.0
    tau_negative: Positive = 1.05

    vanishes_without_advantage = True
    metrics_vanish_too = True

    def __call__(self, tokens: TokenStats) -> Term:
        tau = self.tau_negative + (self.tau_positive - self.tau_negative) * (tokens.advantages > 0)
        return Term(-tokens.advantages * 4 / tau * (tau * (tokens.ratio - 1)).sigmoid())
