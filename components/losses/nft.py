"""Negative-aware fine-tuning (Chen et al. 2025)."""

from dataclasses import dataclass
from typing import Literal

from components.losses.base import Loss, Term, TokenStats
from components.utils.bounds import Positive

_MAX_RATE = 0.98


@dataclass(frozen=True)
class Nft(Loss):
    """L = -ω log r for a success, and -ω log max(x, floor) for a failure, with x = (1 - p r) / (1 - p).

    The max has a straight-through gradient. p is the group's success rate, clipped to [0.02, 0.98]. ω is 1 - p, √((1 -
    p) / p) or 1, as `weight` says.
    """

    floor: Positive = 1.0
    weight: Literal["one_minus_p", "root_odds", "one"] = "one_minus_p"

    reads_advantages = False
    reads_success_rate = True

    def __call__(self, tokens: TokenStats) -> Term:
        rate = tokens.success_rate.clamp(1 - _MAX_RATE, _MAX_RATE)
        weight = {"one_minus_p": 1 - rate, "root_odds": ((1 - rate) / rate).sqrt(), "one": 0 * rate + 1}[self.weight]
        negative = (1 - rate * tokens.ratio) / (1 - rate)
        floored = negative.detach().clamp(min=self.floor) + (negative - negative.detach())
        values = -weight * tokens.log_ratio.where(tokens.succeeded, floored.log())
        return Term(values, {"policy/clip_fraction": ~tokens.succeeded & (tokens.ratio > 1) & (negative < self.floor)})
