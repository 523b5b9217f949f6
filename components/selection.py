"""From sampled groups to the batch that is trained on: shapers, then filters, then more sampling where they ask."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from components.errors import RunError
from components.filters.base import Filter, Round, Selected
from components.rollouts.base import GroupRequest, StepPlan
from components.shapers.base import Shaper
from components.types import Group
from components.utils.seeds import derive_seed


@dataclass(frozen=True)
class Selection:
    shapers: Mapping[str, Shaper]
    filters: Mapping[str, Filter]

    def slots(self) -> dict[str, Shaper | Filter]:
        chains: dict[str, Mapping[str, Shaper | Filter]] = {"shaper": self.shapers, "filter": self.filters}
        return {f"{kind}.{name}": item for kind, chain in chains.items() for name, item in chain.items()}

    def collect(self, roll_out: Callable[[StepPlan], list[Group]], plan: StepPlan) -> Selected:
        most = max((each.max_rounds for each in self.filters.values()), default=1)
        sampled: list[Group] = []
        kept: list[Group] = []
        rounds: list[Round] = []
        while len(rounds) < most and len(kept) < plan.prompts:
            sizes = [size for each in self.filters.values() if (size := each.round_size(rounds, plan.prompts))]
            groups = fresh = roll_out(replace(plan, prompts=max(sizes, default=plan.prompts)))
            self.shape(fresh, plan)
            for name, each in self.filters.items():
                groups = each.keep(groups, derive_seed(plan.seed, "filter", name, len(rounds) + 1))
            sampled, kept, rounds = sampled + fresh, kept + groups, [*rounds, Round(len(fresh), len(groups))]
        batch = Selected(sampled, kept[: plan.prompts] if most > 1 else kept, rounds)
        for each in self.filters.values():
            last = each.finish(batch, plan)
            if not batch.kept:  # Any groups that it has taken back still have to pass the other filters.
                for name, other in self.filters.items():
                    if other is not each:
                        last = other.keep(last, derive_seed(plan.seed, "filter", name, "again"))
            batch = replace(batch, kept=last)
        return replace(batch, sampled=sampled + plan.ledger.set_aside)

    def add_greedy(self, groups: Sequence[Group], plan: StepPlan) -> None:
        decoding = replace(plan.decoding, temperature=0.0)
        orders = [
            GroupRequest(group.task, [derive_seed(plan.seed, "greedy", n)], decoding) for n, group in enumerate(groups)
        ]
        answered = plan.probe(orders)
        self.shape(answered, plan)
        for group, greedy in zip(groups, answered, strict=True):
            group.greedy = greedy.episodes[0]

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> None:
        """What each shaper adds is logged as `reward/NAME`."""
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
