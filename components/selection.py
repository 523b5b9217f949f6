"""Turns sampled groups into the batch that is trained on, through reward shapers, filters and further sampling."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from components.errors import RunError
from components.filters.base import Batch, Filter, Round
from components.rollouts.base import GroupRequest, Rollouts, StepPlan
from components.shapers.base import Shaper
from components.types import POLICY, Group
from components.utils.seeds import derive_seed


@dataclass(frozen=True)
class Selection:
    """A run's shapers and filters by name, in the order in which they apply."""

    shapers: Mapping[str, Shaper]
    filters: Mapping[str, Filter]

    def slots(self) -> dict[str, Shaper | Filter]:
        """Every shaper and filter, by the name under which checkpoints keep its state."""
        chains: dict[str, Mapping[str, Shaper | Filter]] = {"shaper": self.shapers, "filter": self.filters}
        return {f"{kind}.{name}": item for kind, chain in chains.items() for name, item in chain.items()}

    def collect(self, roll_out: Callable[[StepPlan], Rollouts], plan: StepPlan) -> Batch:
        """Sample, shape and filter, in as many rounds as the filters ask for."""
        batch = self._sample(roll_out, plan)
        for each in self.filters.values():
            was_empty = not batch.kept
            batch = each.finish(batch, plan)
            if was_empty:  # Groups that this filter has put back still have to pass the other filters.
                for name, other in self.filters.items():
                    if other is not each:
                        seed = derive_seed(plan.seed, "filter", name, "again")
                        batch = replace(batch, kept=other.keep(batch.kept, seed))
        return replace(batch, sampled=[*batch.sampled, *batch.replaced])

    def _sample(self, roll_out: Callable[[StepPlan], Rollouts], plan: StepPlan) -> Batch:
        max_rounds = max((each.max_rounds for each in self.filters.values()), default=1)
        results: list[Rollouts] = []
        kept: list[Group] = []
        rounds: list[Round] = []
        if not plan.prompts:  # A supervised step has no rounds, and trains only on the guidance's auxiliary batch.
            results.append(roll_out(plan))
        while len(rounds) < max_rounds and len(kept) < plan.prompts:
            sizes = [size for each in self.filters.values() if (size := each.round_size(rounds, plan.prompts))]
            rollouts = roll_out(replace(plan, prompts=max(sizes, default=plan.prompts)))
            groups = rollouts.groups
            self.shape(groups, plan)
            for name, each in self.filters.items():
                groups = each.keep(groups, derive_seed(plan.seed, "filter", name, len(rounds) + 1))
            results.append(rollouts)
            kept += groups
            rounds.append(Round(len(rollouts.groups), len(groups)))
        return Batch(
            sampled=[group for result in results for group in result.groups],
            kept=kept[: plan.prompts] if max_rounds > 1 else kept,
            rounds=rounds,
            replaced=[group for result in results for group in result.replaced],
            auxiliary=[each for result in results for each in result.auxiliary],
            discarded_tokens=sum(result.discarded_tokens for result in results),
            metrics={name: value for result in results for name, value in result.metrics.items()},
        )

    def add_greedy(self, batch: Batch, plan: StepPlan) -> None:
        """Set `Group.greedy` on every group that gets its advantages from the algorithm."""
        auxiliary = (each for each in batch.auxiliary if each.model == POLICY and not each.is_given)
        groups = [*batch.kept, *(group for each in auxiliary for group in each.groups)]
        decoding = replace(plan.decoding, temperature=0.0)
        requests = [
            GroupRequest(group.task, [derive_seed(plan.seed, "greedy", n)], decoding) for n, group in enumerate(groups)
        ]
        answered = plan.sampler.probe(requests)
        self.shape(answered, plan)
        for group, greedy in zip(groups, answered, strict=True):
            group.greedy = greedy.episodes[0]

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> None:
        """Apply the shapers to the rewards. What each one adds is logged as `reward/NAME`."""
        episodes = [episode for group in groups for episode in group.scored]
        for name, shaper in self.shapers.items():
            rewards = [float(reward) for reward in shaper.shape(groups, plan)]
            if len(rewards) != len(episodes) or not all(map(math.isfinite, rewards)):
                raise RunError(
                    f"The shaper {name} has to return one finite reward for each of the {len(episodes)} scored "
                    f"episodes, and returned {rewards!r:.200}."
                )
            for episode, reward in zip(episodes, rewards, strict=True):
                episode.reshape(reward, name)
