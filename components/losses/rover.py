"""Random policy valuation (He et al. 2025, algorithm 1)."""

from dataclasses import dataclass

from components.losses.base import Loss, Term, TokenStats
from components.types.needs import Old
from components.utils.bounds import Positive
from components.utils.vocabulary import MeanLogprob


@dataclass(frozen=True)
class Rover(Loss):
    """L = (rho (lp - old) - sg(A + rho (m - m_old)))², with m the vocabulary's mean log-probability at the next token.

    After the last token m - m_old is 0.
    """

    rho: Positive = 1.0

    needs = (MeanLogprob(), Old(MeanLogprob()))
    vanishes_on_policy = True
    metrics_vanish_too = True

    def __call__(self, tokens: TokenStats) -> Term:
        shift = tokens[MeanLogprob()] - tokens[Old(MeanLogprob())]
        ahead = shift.roll(-1) * (tokens.episode.roll(-1) == tokens.episode)
        ahead[-1] = 0
        return Term((self.rho * tokens.log_ratio - (tokens.advantages + self.rho * ahead)).square())
