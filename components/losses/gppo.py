"""Gradient-preserving clipping (Su et al. 2025)."""

import math
from dataclasses import dataclass

from components.losses.base import Loss, Term, TokenStats, clip_metrics
from components.losses.ppo_clip import DualClip
from components.utils.bounds import NonNegative, Share


@dataclass(frozen=True)
class Gppo(Loss):
    """L = -A r, but where PPO clips at a bound c, L = -A b c r / sg(r), which keeps a gradient.

    b is beta_low at the lower bound and beta_high at the upper. Where A < 0, L is at most -A dual_clip.
    """

    eps_low: Share = 0.2
    eps_high: NonNegative = 0.28
    beta_low: NonNegative = 1.0
    beta_high: NonNegative = 1.0
    dual_clip: DualClip = 10.0

    vanishes_without_advantage = True
    metrics_vanish_too = True

    def __call__(self, tokens: TokenStats) -> Term:
        ratio, advantages = tokens.ratio, tokens.advantages
        below, above = (advantages < 0) & (ratio < 1 - self.eps_low), (advantages > 0) & (ratio > 1 + self.eps_high)
        bound = below * self.beta_low * (1 - self.eps_low) + above * self.beta_high * (1 + self.eps_high)
        kept = (bound * ratio / ratio.detach()).where(below | above, ratio)
        kept = kept.where(advantages > 0, kept.clamp(max=self.dual_clip or math.inf))
        return Term(-advantages * kept, clip_metrics(tokens, below | above | (kept != ratio)))
