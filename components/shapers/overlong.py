"""DAPO's soft overlong punishment (Yu et al. 2025, equation 13)."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.rollouts.base import StepPlan
from components.shapers.base import Shaper, rewarded
from components.types import Group
from components.utils.bounds import NonNegative, Portion


@dataclass(frozen=True)
class OverlongPenalty(Shaper):
    """R falls linearly, by `factor` in all, over the last fraction `window` of sampling.max_tokens."""

    window: Portion = 0.2
    factor: NonNegative = 1.0

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        max_tokens = plan.decoding.max_tokens
        width = self.window * max_tokens
        return [
            reward - self.factor * min(max(episode.response_length - (max_tokens - width), 0) / width, 1)
            for episode, reward in rewarded(groups)
        ]
