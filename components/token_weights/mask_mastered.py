"""UloRL's dynamic masking of well-mastered positive tokens (Du et al. 2025, equations 9 and 10)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.losses.base import TokenStats, TokenWeight
from components.utils.bounds import NonNegative, Share
from components.utils.vocabulary import Entropy

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class MaskMastered(TokenWeight):
    """w = 0 for a token with at least that `probability`, in a success whose mean entropy is below `entropy`."""

    probability: Share = 0.99
    entropy: NonNegative = 0.2

    needs = (Entropy(),)

    def __call__(self, tokens: TokenStats) -> Tensor:
        collapsing = tokens.episode_mean(tokens[Entropy()]) < self.entropy
        return (~(tokens.succeeded & collapsing & (tokens.logprobs.exp() >= self.probability))).float()
