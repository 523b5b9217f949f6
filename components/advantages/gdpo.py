"""GDPO (Liu et al. 2026), which normalises each of several rewards by itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from components.advantages.base import Advantage, Advantages, centred, deviation, on_tokens
from components.types import Group, Score
from components.utils.bounds import Positive


@dataclass(frozen=True)
class Gdpo(Advantage):
    """S = Σ weight × (part - its group mean) / (its group std + eps), and A = S / (the batch's std of S + eps).

    The parts are those of reward=sum. All else in the reward, such as a shaper's term, is one more part of weight 1.
    """

    eps: Positive = 1e-4
    min_samples = 2

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        import numpy as np

        sums = [np.zeros(0)]
        for group in groups:
            terms = [_terms(episode.score) for episode in group.scored]
            sums.append(np.zeros(len(terms)))
            for name, weight in dict.fromkeys(key for own in terms for key in own):
                places = [place for place, own in enumerate(terms) if (name, weight) in own]
                values = np.array([terms[place][name, weight] for place in places])
                sums[-1][places] += weight * centred(values) / (deviation(values) + self.eps)
        # Each group sums to 0, so the batch has no mean to subtract.
        return on_tokens(groups, (found := np.concatenate(sums)) / (deviation(found) + self.eps))


def _terms(score: Score) -> dict[tuple[str | None, float], float]:
    terms: dict[tuple[str | None, float], float] = {
        (name, weight): score.parts[name] for name, weight in score.weights.items() if name in score.parts
    }
    rest = (score.reward or 0.0) - math.fsum(weight * value for (_, weight), value in terms.items())
    return terms | {(None, 1.0): rest}
