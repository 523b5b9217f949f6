"""CodeV-R1's adaptive dynamic sampling (Zhu et al. 2025)."""

import math
from collections.abc import Sequence
from typing import Any

from components.filters.base import Batch, Filter, Round
from components.filters.dynamic_sampling import DynamicSampling
from components.rollouts.base import StepPlan
from components.types import Group
from components.utils.bounds import PositiveInt


class AdaptiveDynamicSampling(Filter):
    """Dynamic sampling in which a round samples (groups still missing) / k prompts, and at most `max_batches` batches.

    k is the lowest fraction of groups that has been kept, in an earlier step that filled its batch or in a round of
    this one.
    """

    min_samples = 2

    def __init__(self, max_rounds: PositiveInt = 10, max_batches: PositiveInt = 4) -> None:
        self._dropping, self.max_batches = DynamicSampling(max_rounds), max_batches
        self._share = 1.0

    @property
    def max_rounds(self) -> int:
        return self._dropping.max_rounds

    def round_size(self, rounds: Sequence[Round], prompts: int) -> int:
        share = min([self._share, *(each.kept / each.sampled for each in rounds if each.sampled)])
        missing, most = prompts - sum(each.kept for each in rounds), self.max_batches * prompts
        return min(math.ceil(round(missing / share, 9)), most) if share else most

    def keep(self, groups: Sequence[Group], seed: int) -> list[Group]:
        return self._dropping.keep(groups, seed)

    def finish(self, batch: Batch, plan: StepPlan) -> Batch:
        if (kept := sum(each.kept for each in batch.rounds)) >= plan.prompts > 0:
            self._share = min(self._share, kept / len(batch.sampled))
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"share": self._share}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._share = state["share"]
