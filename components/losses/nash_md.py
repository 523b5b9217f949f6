"""Nash-MD's policy gradient (Munos et al. 2023)."""

from __future__ import annotations

from dataclasses import dataclass

from components.losses.base import Loss, Term, TokenStats
from components.types.needs import Need
from components.utils.bounds import NonNegative


@dataclass(frozen=True)
class NashMd(Loss):
    """L = -A lp + beta sg(lp - reference) lp."""

    beta: NonNegative = 0.1

    needs = (Need.REFERENCE,)

    def __call__(self, tokens: TokenStats) -> Term:
        log_ratio = (tokens.logprobs - tokens[Need.REFERENCE]).detach()
        return Term((self.beta * log_ratio - tokens.advantages) * tokens.logprobs, {"nash_md/log_ratio": log_ratio})
