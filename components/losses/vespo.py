"""VESPO (Shen et al. 2026): a smooth weight for each response in place of a clip."""

import math
from dataclasses import dataclass

from components.losses.base import MAX_LOG_RATIO, Loss, Term, TokenStats, bounded
from components.utils.bounds import NonNegative, Positive

_LOWEST_LOG_RATIO = math.log(1e-8)


@dataclass(frozen=True)
class Vespo(Loss):
    """L = -A sg(w^k exp(lam (1 - w))) lp, where w is the whole response's ratio to the sampler.

    k and lam are the positive ones where A >= 0, and else the negative ones.
    """

    k_positive: NonNegative = 2.0
    lam_positive: Positive = 3.0
    k_negative: NonNegative = 3.0
    lam_negative: Positive = 2.0
    vanishes_without_advantage = True
    metrics_vanish_too = True
    corrects_for_sampler = True

    def __call__(self, tokens: TokenStats) -> Term:
        log_ratio = tokens.episode_sum(bounded(tokens.logprobs.detach() - tokens.sampler_logprobs))
        log_ratio = log_ratio.clamp(_LOWEST_LOG_RATIO, MAX_LOG_RATIO)
        positive = self.k_positive * log_ratio - self.lam_positive * log_ratio.expm1()
        negative = self.k_negative * log_ratio - self.lam_negative * log_ratio.expm1()
        return Term(-tokens.advantages * positive.where(tokens.advantages >= 0, negative).exp() * tokens.logprobs)
