"""CAMPO's repetition penalty (Li et al. 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.rollouts.base import StepPlan
from components.shapers.base import Shaper, rewarded
from components.types import Episode, Group, StopReason
from components.utils.bounds import NonNegative, PositiveInt

_SHORTEST_LOOP = 8


@dataclass(frozen=True)
class RepetitionPenalty(Shaper):
    """R -= weight × the share of the response that is a loop: a block of tokens, twice or more, at its very end."""

    weight: NonNegative = 1.0
    shortest: PositiveInt = _SHORTEST_LOOP

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        return [
            reward - self.weight * looping_tokens(episode, self.shortest) / max(episode.length, 1)
            for episode, reward in rewarded(groups)
        ]


def looping_tokens(episode: Episode, shortest: int = _SHORTEST_LOOP) -> int:
    """In linear time, by the Z algorithm on the reversed tokens. A loop under `shortest`, such as 44, is none."""
    tokens = [episode.tokens[position] for position in reversed(episode.sampled)]
    tokens = tokens[episode.stop_reason == StopReason.STOP :]
    matches, left, right, longest = [0] * len(tokens), 0, 0, 0
    for period in range(1, len(tokens) // 2 + 1):
        match = min(right - period, matches[period - left]) if period < right else 0
        while period + match < len(tokens) and tokens[match] == tokens[period + match]:
            match += 1
        matches[period] = match
        if period + match > right:
            left, right = period, period + match
        if match >= period:
            longest = max(longest, (match // period + 1) * period)
    return longest if longest >= shortest else 0
