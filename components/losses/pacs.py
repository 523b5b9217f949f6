"""PACS (Li et al. 2025), anchored to the old policy as in the authors' code."""

from dataclasses import dataclass

from components.losses.base import Loss, Term, TokenStats
from components.types.needs import Need
from components.utils.bounds import Positive


@dataclass(frozen=True)
class Pacs(Loss):
    """L = w BCE(sigmoid(s - the mean s of the group's other responses), success), with s = beta (S - S_old).

    w = G / (2 × the number of responses with the same outcome), or 1 if all have the same outcome.
    """

    beta: Positive = 1.0

    needs = (Need.WHOLE_GROUPS,)
    reads_advantages = False
    reads_success_rate = True

    def __call__(self, tokens: TokenStats) -> Term:
        score, size = self.beta * tokens.episode_sum(tokens.log_ratio), tokens.group_sizes
        logit = score - (tokens.group_sum(score) - score) / (size - 1).clamp(min=1)
        right = tokens.group_sum(tokens.succeeded.float()).round()
        same_outcome = right.where(tokens.succeeded, size - right)
        weight = (size / (2 * same_outcome)).where(same_outcome < size, 1.0)
        return Term(weight * (-logit).where(tokens.succeeded, logit).logaddexp(0 * logit))
