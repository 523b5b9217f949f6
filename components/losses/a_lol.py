"""Advantage-leftover lunch (Baheti et al. 2023)."""

from __future__ import annotations

from dataclasses import dataclass

from components.losses.base import Loss, Term, TokenStats, bounded
from components.losses.pairs import reference_log_ratio
from components.types.needs import Need
from components.utils.bounds import Share


@dataclass(frozen=True)
class ALol(Loss):
    """L = -A sg(clip(exp(h), 1 - clip, 1 + clip)) lp where A > 0, with h the response's sum of lp - reference."""

    clip: Share = 0.9

    needs = (Need.REFERENCE_MEAN,)
    vanishes_without_advantage = True
    metrics_vanish_too = True

    def __call__(self, tokens: TokenStats) -> Term:
        weight = bounded(reference_log_ratio(tokens)).exp().clamp(1 - self.clip, 1 + self.clip).detach()
        return Term(-tokens.advantages.clamp(min=0) * weight * tokens.logprobs)
