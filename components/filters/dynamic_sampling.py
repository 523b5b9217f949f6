"""DAPO's dynamic sampling (Yu et al. 2025, section 3.2)."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.filters.base import Filter
from components.types import Group
from components.utils.bounds import PositiveInt


@dataclass(frozen=True)
class DynamicSampling(Filter):
    """Drops groups whose rewards, before any shaper, are all equal, and samples again until the batch is full.

    After max_rounds batches, the step trains on what it has.
    """

    max_rounds: PositiveInt = 10

    min_samples = 2

    def keep(self, groups: Sequence[Group], seed: int) -> list[Group]:
        return [group for group in groups if len({episode.score.raw_reward for episode in group.scored}) > 1]
