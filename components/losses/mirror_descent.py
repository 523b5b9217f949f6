"""Online policy mirror descent (Kimi Team 2025, equation 3)."""

from dataclasses import dataclass

from components.losses.base import Loss, Term, TokenStats
from components.utils.bounds import Positive


@dataclass(frozen=True)
class MirrorDescent(Loss):
    """L = -A S + (tau / 2) (S - S_old)² for a response, where S is the sum of its lp."""

    tau: Positive = 0.1

    vanishes_on_policy = True
    metrics_vanish_too = True

    def __call__(self, tokens: TokenStats) -> Term:
        gain, moved = tokens.episode_sum(tokens.advantages * tokens.logprobs), tokens.episode_sum(tokens.log_ratio)
        return Term(-gain + self.tau / 2 * moved.square())
