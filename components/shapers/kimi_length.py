"""Kimi k1.5's length reward (Kimi Team 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.rollouts.base import StepPlan
from components.shapers.base import Shaper, rewarded
from components.types import Group
from components.utils.bounds import Count, NonNegative


@dataclass(frozen=True)
class KimiLength(Shaper):
    """R += weight × u if correct, else weight × min(0, u), where u = 0.5 - (L - min L) / (max L - min L) in the group.

    Nothing is added where all lengths are equal, or in the first warmup steps.
    """

    weight: NonNegative = 0.4
    warmup: Count = 0

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        rewards = []
        for group in groups:
            lengths = [episode.response_length for episode in group.scored]
            shortest = min(lengths, default=0)
            span = max(lengths, default=0) - shortest
            for episode, reward in rewarded([group]):
                brevity = 0.5 - (episode.response_length - shortest) / span if span and plan.step > self.warmup else 0.0
                rewards.append(reward + self.weight * (brevity if episode.score.solved else min(0.0, brevity)))
        return rewards
