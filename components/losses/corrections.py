"""Importance weights for tokens that were sampled by another policy than the one that is updated.

The sampler may round differently, or be some steps behind. Each weight starts from
w = exp(old - sampler), of one token or summed over its episode.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from annotated_types import Ge

from components.losses.base import TokenStats, TokenWeight, bounded
from components.utils.bounds import Share

if TYPE_CHECKING:
    from torch import Tensor

Level = Literal["token", "sequence"]
Cap = Annotated[float, Ge(1)]


@dataclass(frozen=True)
class Truncated(TokenWeight):
    """min(w, cap), with w = exp(old - sampler log-probability): truncated importance sampling."""

    cap: Cap = 2.0
    level: Level = "token"

    def __call__(self, tokens: TokenStats) -> Tensor:
        return _importance(tokens, self.level).clamp(max=self.cap)


@dataclass(frozen=True)
class Masked(TokenWeight):
    """Masked importance sampling: w inside [floor, cap], and 0 outside. Masked tokens stay in the denominator."""

    floor: Share = 0.5
    cap: Cap = 2.0
    level: Level = "token"

    def __call__(self, tokens: TokenStats) -> Tensor:
        weight = _importance(tokens, self.level)
        return weight * ((self.floor <= weight) & (weight <= self.cap))


class Uncorrected(TokenWeight):
    """Gives every token the weight 1."""

    def __call__(self, tokens: TokenStats) -> Tensor:
        return tokens.logprobs.new_ones(())


class Automatic(Uncorrected):
    """A placeholder, which `Algorithm.corrected_by` replaces by what the engine and the rollout strategy need."""


def _importance(tokens: TokenStats, level: Level) -> Tensor:
    log_weight = tokens.old_logprobs - tokens.sampler_logprobs
    if level == "sequence":
        log_weight = tokens.episode_sum(log_weight)
    return bounded(log_weight).exp()
