"""Geometric-mean policy optimisation (Zhao et al. 2025)."""

from dataclasses import dataclass

from components.losses.base import Loss, Term, TokenStats, clip_metrics
from components.losses.ppo_clip import pessimistic
from components.utils.bounds import Positive


@dataclass(frozen=True)
class Gmpo(Loss):
    """L = -A exp(the response's mean of d), with d = lp - old clipped to at most eps if A > 0, else at least -eps."""

    eps: Positive = 0.4

    vanishes_without_advantage = True
    metrics_vanish_too = True

    def __call__(self, tokens: TokenStats) -> Term:
        clipped = pessimistic(tokens.log_ratio, tokens.advantages, -self.eps, self.eps)
        values = -tokens.advantages * tokens.episode_mean(clipped).exp()
        return Term(values, clip_metrics(tokens, clipped != tokens.log_ratio))
