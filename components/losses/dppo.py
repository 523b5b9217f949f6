"""Divergence proximal policy optimisation (Qi et al. 2026), which bounds a token's change in probability."""

from dataclasses import dataclass
from typing import Literal

from components.losses.base import Loss, Term, TokenStats, bounded, clip_metrics
from components.utils.bounds import NonNegative, Positive

_TINY = 1e-8


@dataclass(frozen=True)
class Dppo(Loss):
    """L = -A sg(min(p / q, cap)) lp, where q is the sampler's probability of the token and p the policy's.

    It is 0 where p has moved the way that A pushes it, and D is above delta_high (A > 0) or delta_low. Under `tv`,
    D = |p - q|. Under `kl`, D = q log(q / p) + (1 - q) log((1 - q) / (1 - p)).
    """

    divergence: Literal["tv", "kl"] = "tv"
    delta_low: NonNegative = 0.15
    delta_high: NonNegative = 0.15
    cap: Positive = 20.0
    vanishes_without_advantage = True
    metrics_vanish_too = True
    corrects_for_sampler = True

    def __call__(self, tokens: TokenStats) -> Term:
        log_ratio = bounded(tokens.logprobs.detach() - tokens.sampler_logprobs)
        now, sampled = tokens.logprobs.detach().exp(), tokens.sampler_logprobs.exp()
        if self.divergence == "tv":
            divergence = (now - sampled).abs()
        else:
            divergence = -sampled * log_ratio + (1 - sampled) * ((1 - sampled + _TINY) / (1 - now + _TINY)).log()
        too_high = (now > sampled) & (divergence > self.delta_high)
        too_low = (now < sampled) & (divergence > self.delta_low)
        is_masked = too_high.where(tokens.advantages > 0, too_low)
        weights = log_ratio.exp().clamp(max=self.cap) * ~is_masked
        return Term(-tokens.advantages * weights * tokens.logprobs, clip_metrics(tokens, is_masked))
