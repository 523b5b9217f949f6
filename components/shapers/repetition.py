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
    """The length of the longest loop at the end of the response, or 0 if it has fewer than `shortest` tokens."""
    import numpy as np

    backwards = episode.of_sampled(episode.token_ids)[::-1][int(episode.stop_reason == StopReason.STOP) :]
    # A block that occurs twice has its first, middle and last token again one period later. In most responses no
    # period passes this test, which saves the search.
    periods = np.arange(1, len(backwards) // 2 + 1)
    offsets = np.stack([0 * periods, periods // 2, periods - 1])
    if not (backwards[offsets] == backwards[offsets + periods]).all(axis=0).any():
        return 0
    longest = _longest_repeated_prefix(backwards.tolist())
    return longest if longest >= shortest else 0


def _longest_repeated_prefix(tokens: Sequence[int]) -> int:
    """The length of the longest prefix that is one block twice or more, in linear time by the Z algorithm."""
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
    return longest
