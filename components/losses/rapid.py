"""RAPID (Huang et al. 2025). Only its outline could be checked, so the formula is unconfirmed."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge

from components.losses.base import Loss, Term, TokenStats, bounded
from components.types.needs import Need


@dataclass(frozen=True)
class Rapid(Loss):
    """L = -w (A - the group's mean of w A) lp, with w = sg(min(exp(the response's sum of lp - sampler), cap))."""

    cap: Annotated[float, Ge(1)] = 2.0

    needs = (Need.WHOLE_GROUPS,)
    corrects_for_sampler = True

    def __call__(self, tokens: TokenStats) -> Term:
        ratio = bounded(tokens.episode_sum(tokens.logprobs.detach() - tokens.sampler_logprobs)).exp()
        weight = ratio.clamp(max=self.cap)
        baseline = tokens.group_sum(weight * tokens.advantages) / tokens.group_sizes
        return Term(
            -weight * (tokens.advantages - baseline) * tokens.logprobs, {"policy/clip_fraction": weight != ratio}
        )
