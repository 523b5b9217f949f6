"""The plain entropy bonus."""

from dataclasses import dataclass

from components.losses.base import Loss, Term, TokenStats
from components.utils.vocabulary import Entropy


@dataclass(frozen=True)
class EntropyBonus(Loss):
    """L = -weight H."""

    weight: float = 1e-3

    needs = (Entropy(gradient=True),)

    def __call__(self, tokens: TokenStats) -> Term:
        entropy = tokens[Entropy(gradient=True)]
        return Term(-self.weight * entropy, {"entropy/exact": entropy})
