"""The plain policy gradient (Williams 1992)."""

from components.losses.base import Loss, Term, TokenStats


class Reinforce(Loss):
    """L = -A lp."""

    vanishes_without_advantage = True
    metrics_vanish_too = True

    def __call__(self, tokens: TokenStats) -> Term:
        return Term(-tokens.advantages * tokens.logprobs)
