"""The cosine length reward of Open-RS (Dang and Ngo 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.rollouts.base import StepPlan
from components.shapers.base import Shaper, in_place_of_raw, rewarded
from components.types import Group
from components.utils.curves import half_cosine


@dataclass(frozen=True)
class CosineLength(Shaper):
    """R = long + (short - long) (1 + cos(π L / sampling.max_tokens)) / 2.

    The pair (short, long) is `correct` or `wrong`, by the verifier's verdict.
    """

    correct: tuple[float, float] = (1.0, 0.5)
    wrong: tuple[float, float] = (-1.0, -0.5)

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        rewards = []
        for episode, _ in rewarded(groups):
            short, long = self.correct if episode.score.solved else self.wrong
            brevity = half_cosine(episode.response_length / plan.decoding.max_tokens)
            rewards.append(in_place_of_raw(episode, long + (short - long) * brevity))
        return rewards
