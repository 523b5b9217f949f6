"""Offline reasoning optimisation (Wang et al. 2024)."""

from __future__ import annotations

from dataclasses import dataclass

from components.losses.base import Loss, Term, TokenStats
from components.losses.distillation import POLICY_LOGPROBS, kl_divergence, on_common_vocabulary
from components.types.needs import Key, Need, Of
from components.utils.bounds import NonNegative, Positive

_REFERENCE_LOGPROBS = Of(Need.REFERENCE, POLICY_LOGPROBS)


@dataclass(frozen=True)
class Oreo(Loss):
    """Trains the critic and the policy on the soft Bellman error d = V - A + beta × (the sum of lp - reference from
    this token on).

    L = d² with a gradient only for the critic, plus d² with a gradient only for this token's lp, plus alpha KL(policy,
    reference) over the vocabulary.
    """

    beta: Positive = 0.03
    alpha: NonNegative = 0.01

    @property
    def needs(self) -> tuple[Key, ...]:
        return (Need.VALUES, Need.REFERENCE, *((POLICY_LOGPROBS, _REFERENCE_LOGPROBS) if self.alpha else ()))

    def __call__(self, tokens: TokenStats) -> Term:
        log_ratio, value = tokens.logprobs - tokens[Need.REFERENCE], tokens[Need.VALUES][:, 0]
        running = log_ratio.detach().double().cumsum(dim=0)
        later = (running[tokens.episode.bincount().cumsum(dim=0)[tokens.episode] - 1] - running).to(log_ratio.dtype)
        rest = self.beta * later - tokens.advantages
        of_critic = (value + self.beta * log_ratio.detach() + rest).square()
        of_policy = (value.detach() + self.beta * log_ratio + rest).square()
        kl = (
            kl_divergence(*on_common_vocabulary(tokens[POLICY_LOGPROBS], tokens[_REFERENCE_LOGPROBS]))
            if self.alpha
            else 0
        )
        return Term(of_critic + of_policy + self.alpha * kl, {"critic/loss": of_critic, "critic/value": value})
