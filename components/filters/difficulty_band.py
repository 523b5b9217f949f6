"""Balanced online difficulty filtering (Bae et al. 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from components.errors import ConfigError
from components.filters.base import Batch, Filter
from components.rollouts.base import StepPlan
from components.types import Group
from components.utils.bounds import PositiveInt, Share
from components.utils.notices import notice


@dataclass(frozen=True)
class DifficultyBand(Filter):
    """Keeps groups whose pass rate is between `low` and `high`, and samples again until the batch is full.

    If `max_rounds` batches contain none, the step takes the nearest groups that are neither all right nor all wrong.
    """

    low: Share = 0.3
    high: Share = 0.7
    max_rounds: PositiveInt = 10

    min_samples = 2

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise ConfigError(f"The band's low={self.low} is above its high={self.high}. Swap them.")

    def keep(self, groups: Sequence[Group], seed: int) -> list[Group]:
        return [group for group in groups if group.scored and self._distance(group) <= 1e-9]

    def finish(self, batch: Batch, plan: StepPlan) -> Batch:
        mixed = [group for group in batch.sampled if 0 < (group.pass_rate or 0) < 1]
        if batch.kept or not mixed or self.keep(batch.sampled, 0):  # In the last case, another filter dropped all.
            return batch
        notice(f"No group's pass rate was from {self.low} to {self.high}, so the step trains on the nearest ones.")
        return replace(batch, kept=sorted(mixed, key=self._distance)[: plan.prompts])

    def _distance(self, group: Group) -> float:
        return max(self.low - (group.pass_rate or 0), (group.pass_rate or 0) - self.high)
