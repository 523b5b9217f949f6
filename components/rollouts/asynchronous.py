"""Generating ahead of training, within a bound on staleness (after AReaL, Fu et al. 2025)."""

from collections.abc import Sequence

from components.losses.base import TokenWeight
from components.losses.corrections import Masked
from components.rollouts.base import Sampler, StepPlan
from components.rollouts.carrying import Carried, CarryingRollout
from components.utils.bounds import Count


class Asynchronous(CarryingRollout):
    """Keeps `max_staleness` + 1 batches in hand, and trains on the oldest groups that have finished.

    AReaL only limits how far ahead groups start, so a slow one can end up older than its bound. Here a step waits
    where that would happen.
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
        self._restart_stale(sampler, plan)
        sampler.start(self.episodes, plan.decoding)
        while (chosen := self.finished[: plan.prompts]) != self.pool[: plan.prompts]:
            if len(chosen) == plan.prompts and self._can_wait(chosen, plan):
                break
            sampler.advance()
        return chosen

    def _restart_stale(self, sampler: Sampler, plan: StepPlan) -> None:
        """Steps that took fewer groups than a batch, or none, may have left some beyond the bound."""
        for old in [carried for carried in self.pool if carried.since + self.max_staleness < plan.step]:
            while any(map(sampler.is_running, old.group.episodes)):
                sampler.advance()
            plan.ledger.probe_tokens += sum(episode.generated for episode in old.group.episodes)
            self.pool.remove(old)
            self.pool.append(Carried(sampler.open([plan.order(old.group.task, plan.samples)])[0], plan.step))

    def _can_wait(self, chosen: Sequence[Carried], plan: StepPlan) -> bool:
        """Whether later steps, a batch each and oldest first, reach all the other groups in time."""
        others = (carried for carried in self.pool if carried not in chosen)
        return all(
            plan.step + 1 + place // plan.prompts <= carried.since + self.max_staleness
            for place, carried in enumerate(others)
        )
