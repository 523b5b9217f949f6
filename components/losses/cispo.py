"""Clipped importance-sampling policy optimisation (MiniMax 2025)."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge

from components.losses.base import Loss, Term, TokenStats, bounded, clip_metrics
from components.utils.bounds import Share


@dataclass(frozen=True)
class Cispo(Loss):
    """L = -sg(clip(r, floor, cap)) A lp. With against=sampler, r is taken to the sampler's probability."""

    floor: Share = 0.0
    cap: Annotated[float, Ge(1)] = 5.0
    against: Literal["old", "sampler"] = "old"

    vanishes_without_advantage = True
    metrics_vanish_too = True

    @property
    def corrects_for_sampler(self) -> bool:
        return self.against == "sampler"

    def __call__(self, tokens: TokenStats) -> Term:
        earlier = tokens.sampler_logprobs if self.corrects_for_sampler else tokens.old_logprobs
        ratio = bounded(tokens.logprobs.detach() - earlier).exp()
        weight = ratio.clamp(self.floor, self.cap)
        return Term(-weight * tokens.advantages * tokens.logprobs, clip_metrics(tokens, weight != ratio))
