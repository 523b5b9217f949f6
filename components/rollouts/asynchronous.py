"""Generating ahead of training, within a bound on staleness (after AReaL, Fu et al. 2025)."""

from collections.abc import Sequence

from components.losses.base import TokenWeight
from components.losses.corrections import Masked
from components.rollouts.base import Sampler, StepPlan
from components.rollouts.carrying import Carried, CarryingRollout, wait_for
from components.utils.bounds import Count


class Asynchronous(CarryingRollout):
    """Keeps `max_staleness` + 1 batches in flight, and trains on the oldest groups that have finished.

    AReaL only limits how early a group starts, so a slow group can exceed the bound. Here the step waits for it
    instead.
    """

    def __init__(self, max_staleness: Count = 2) -> None:
        super().__init__()
        self.max_staleness = max_staleness
        self.lags = max_staleness > 0

    def correction(self) -> TokenWeight | None:
        return Masked(floor=0.0, cap=5.0) if self.lags else None

    def pool_size(self, plan: StepPlan) -> int:
        return (self.max_staleness + 1) * plan.prompts

    def generate(self, sampler: Sampler, plan: StepPlan) -> list[Carried]:
        sampler.start(self.episodes, plan.decoding)
        finished = self.advance_until(sampler, lambda finished: self._can_train_on(finished[: plan.prompts], plan))
        return finished[: plan.prompts]

    def restart_stale(self, plan: StepPlan) -> int:
        """Steps that trained on less than a full batch may have left groups that are older than the bound."""
        stale = [carried for carried in self.pool if carried.since + self.max_staleness < plan.step]
        if not stale:
            return 0
        episodes = [episode for carried in stale for episode in carried.group.episodes]
        wait_for(episodes, plan.sampler)
        restarted = plan.sampler.open([plan.request(carried.group.task, plan.samples) for carried in stale])
        self.pool = self.pool_without(stale) + [Carried(group, plan.step) for group in restarted]
        return sum(episode.generated for episode in episodes)

    def _can_train_on(self, chosen: Sequence[Carried], plan: StepPlan) -> bool:
        """Whether these groups fill a batch, and no other group gets too stale by waiting for a later step."""
        if len(chosen) < plan.prompts:
            return False
        if chosen == self.pool[: plan.prompts]:
            return True
        # Each later step takes one batch, oldest first.
        return all(
            plan.step + 1 + index // plan.prompts <= carried.since + self.max_staleness
            for index, carried in enumerate(self.pool_without(chosen))
        )
