"""ACE (Xu et al. 2026). Only the abstract could be checked, so the formula is unconfirmed."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.advantages.base import GroupScaling
from components.types import Episode
from components.types.needs import OLD_LOGPROBS, Need
from components.utils.bounds import NonNegative


@dataclass(frozen=True)
class Ace(GroupScaling):
    """A failure's A is multiplied by 1 + alpha softplus(mean of old - reference log-probability)."""

    alpha: NonNegative = 1.0

    needs = (OLD_LOGPROBS, Need.REFERENCE)

    def factors(self, episodes: Sequence[Episode]) -> Sequence[float]:
        import numpy as np

        shifts = [(each.measured[OLD_LOGPROBS] - each.measured[Need.REFERENCE]).mean() for each in episodes]
        pairs = zip(episodes, np.logaddexp(0, shifts), strict=True)
        return [1.0 if episode.score.succeeded else 1 + self.alpha * confidence for episode, confidence in pairs]
