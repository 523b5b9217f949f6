"""APO's suboptimal trajectory complexity regularisation (Hong et al. 2025)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated

from annotated_types import Ge

from components.advantages.base import GroupScaling
from components.types import Episode


@dataclass(frozen=True)
class Stcr(GroupScaling):
    """A failure that is n tokens longer than the mean of its group's successes has its A multiplied by 2 - mu^-n."""

    mu: Annotated[float, Ge(1)] = 1.00001

    def factors(self, episodes: Sequence[Episode]) -> Sequence[float]:
        usual = fmean([each.length for each in episodes if each.score.succeeded] or [math.inf])
        return [1.0 if each.score.succeeded else 2 - self.mu ** -max(each.length - usual, 0) for each in episodes]
