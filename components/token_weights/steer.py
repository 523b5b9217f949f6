"""STEER (Hao et al. 2025), in its exponential form: damp the tokens that change the entropy most."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.losses.base import TokenStats, TokenWeight
from components.types.needs import Need
from components.utils.bounds import Portion
from components.utils.vocabulary import Entropy

if TYPE_CHECKING:
    from torch import Tensor


_MIN_SCALE = 0.02


@dataclass(frozen=True)
class Steer(TokenWeight):
    """w = floor^(O / max(O_max, 0.02)), with O = |A r (1 - q)(lp + H)| and q = exp(lp)."""

    floor: Portion = 0.8

    needs = (Entropy(), Need.WHOLE_STEP)

    def __call__(self, tokens: TokenStats) -> Tensor:
        change = (
            tokens.advantages * tokens.ratio * tokens.logprobs.expm1() * (tokens.logprobs + tokens[Entropy()])
        ).abs()
        weights: Tensor = self.floor ** (change / change.max().clamp(min=_MIN_SCALE))
        return weights
