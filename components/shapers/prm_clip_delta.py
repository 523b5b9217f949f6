"""Clip and Delta for process rewards (Gao et al. 2024)."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from components.rollouts.base import StepPlan
from components.shapers.base import Shaper, response_positions, rewarded, sampled_positions
from components.types import Episode, Group
from components.utils.bounds import NonNegative


@dataclass(frozen=True)
class PrmClipDelta(Shaper):
    """Clip: v = min(v - eta, 0) for each step's score. Delta: d_k = v_k - v_(k+1), d_(K-1) = v_(K-1) and d_K = 0.

    Each step's last token earns weight × d. Without a number, eta is the mean score of the group's steps.
    """

    weight: NonNegative = 1.0
    eta: float | None = None

    reads_steps = True

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        rewards = []
        for group in groups:
            values = [value for episode in group.scored for _, value in episode.score.steps]
            eta = fmean(values or [0]) if self.eta is None else self.eta
            rewards += [reward + self._reward_steps(episode, eta, plan) for episode, reward in rewarded([group])]
        return rewards

    def _reward_steps(self, episode: Episode, eta: float, plan: StepPlan) -> float:
        """Add a reward to the last token of each reasoning step, and return their sum."""
        steps, span, trained = episode.score.steps[:-1], response_positions(episode), sampled_positions(episode)
        tokens = episode.token_ids[span.start : span.stop]
        clipped = [min(value - eta, 0.0) for _, value in steps]
        deltas = [self.weight * (own - later) for own, later in itertools.pairwise([*clipped, 0.0])]
        for (end, _), delta in zip(steps, deltas, strict=True):
            last = max(span.start + plan.sampler.text.count_before(tokens, end) - 1, int(trained[0]))
            episode.token_rewards[last] = episode.token_rewards.get(last, 0.0) + delta
        return math.fsum(deltas)
