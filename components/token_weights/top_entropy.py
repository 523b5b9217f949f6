"""Training only the tokens of highest entropy (Wang et al. 2025)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.losses.base import TokenStats, TokenWeight
from components.types.needs import Need
from components.utils.bounds import Portion
from components.utils.vocabulary import Entropy

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class TopEntropy(TokenWeight):
    """w = 1 where the entropy is at least its (1 - share) quantile over the optimiser step's tokens, and else 0."""

    share: Portion = 0.2
    needs = (Entropy(), Need.WHOLE_STEP)

    def __call__(self, tokens: TokenStats) -> Tensor:
        import numpy as np

        entropy = tokens[Entropy()].detach()
        threshold = np.quantile(entropy.cpu().numpy(), 1 - self.share)  # torch's stops at 16 million values.
        return (entropy >= float(threshold)).float()
