"""RLPR's filter for continuous rewards, which are hardly ever exactly equal (Yu et al. 2025)."""

from collections.abc import Sequence
from statistics import fmean, pstdev
from typing import Any

from components.filters.base import Batch, Filter
from components.rollouts.base import StepPlan
from components.types import Group
from components.utils.bounds import NonNegative, PositiveInt, Share


class RewardStdFilter(Filter):
    """Drops groups whose rewards' standard deviation is below `share` times its moving average, and samples again.

    It drops nothing in the first `warmup` steps.
    """

    min_samples = 2

    def __init__(
        self, share: NonNegative = 0.5, decay: Share = 0.99, warmup: PositiveInt = 10, max_rounds: PositiveInt = 10
    ) -> None:
        self.share, self.decay, self.warmup, self._max_rounds = share, decay, warmup, max_rounds
        self._mean: float | None = None
        self._steps = 0

    @property
    def max_rounds(self) -> int:
        return self._max_rounds

    def keep(self, groups: Sequence[Group], seed: int) -> list[Group]:
        least = self.share * (self._mean or 0) if self._steps >= self.warmup else 0
        return [group for group in groups if _deviation(group) >= least]

    def finish(self, batch: Batch, plan: StepPlan) -> Batch:
        if deviations := [_deviation(group) for group in batch.sampled if group.scored]:
            now = fmean(deviations)
            self._mean = now if self._mean is None else self.decay * self._mean + (1 - self.decay) * now
            self._steps += 1
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"mean": self._mean, "steps": self._steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._mean, self._steps = state["mean"], state["steps"]


def _deviation(group: Group) -> float:
    return pstdev([episode.score.raw_reward or 0 for episode in group.scored] or [0])
