"""Low-probability regularisation (Huang et al. 2025), with the selection of the authors' code."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from components.losses.base import Loss, Term, TokenStats, bounded
from components.regularisers.kl import K3
from components.types.needs import Key, Need, Old
from components.utils.bounds import NonNegative, Portion
from components.utils.vocabulary import ProxyLogprob

_MAX_KL = 10.0


@dataclass(frozen=True)
class LpReg(Loss):
    """Protects unlikely tokens: L = beta min(k3(lp - proxy), 10) where lp < proxy, on the least likely `share` of the
    tokens with A < 0.

    The proxy is the old policy without the tokens below `floor` times its top probability. If the share is fewer than
    two tokens, none is selected.
    """

    floor: Portion = 0.02
    share: Portion = 0.01
    beta: NonNegative = 1.0

    vanishes_without_advantage = True

    @property
    def needs(self) -> Collection[Key]:
        return (Old(ProxyLogprob(self.floor)), Need.WHOLE_STEP)

    def __call__(self, tokens: TokenStats) -> Term:
        proxy, logprobs, negative = tokens[Old(ProxyLogprob(self.floor))], tokens.logprobs, tokens.advantages < 0
        count = int(self.share * int(negative.sum()))
        ranks = logprobs.detach().where(negative, math.inf).argsort(stable=True).argsort()
        chosen = (ranks < count) & (logprobs < proxy) & (count > 1)
        kl = K3(_MAX_KL)(bounded(logprobs - proxy.where(chosen, logprobs)))
        return Term(self.beta * kl, {"lp_reg/protected": chosen})
