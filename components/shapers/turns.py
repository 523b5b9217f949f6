"""Shapers of the rewards of single turns."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.rollouts.base import StepPlan
from components.shapers.base import Shaper, rewarded
from components.types import Group, StopReason
from components.types.needs import OLD_LOGPROBS, Need
from components.utils.bounds import NonNegative


@dataclass(frozen=True)
class GatedReward(Shaper):
    """The rewards of earlier turns count only if the episode ended by itself, and the rest of R ≥ gate."""

    gate: float = 0.5

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        rewards = []
        for episode, reward in rewarded(groups):
            earlier = {each.end - 1: each.reward for each in episode.exchanges[:-1] if each.reward}
            steps = sum(earlier.values())
            is_open = episode.stop_reason == StopReason.STOP and (episode.score.raw_reward or 0) - steps >= self.gate
            for position, own in () if is_open else earlier.items():
                episode.token_rewards[position] -= own
            rewards.append(reward if is_open else reward - steps)
        return rewards


@dataclass(frozen=True)
class FirstTurnKl(Shaper):
    """Each token of the first turn costs weight × (lp - reference), which holds that turn to the reference."""

    weight: NonNegative = 0.1

    needs = (OLD_LOGPROBS, Need.REFERENCE)

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        plan.sampler.measure([episode for episode, _ in rewarded(groups)], self.needs)
        rewards = []
        for episode, reward in rewarded(groups):
            costs = (self.weight * (episode.measured[OLD_LOGPROBS] - episode.measured[Need.REFERENCE])).tolist()
            first = range(episode.turns[0].start, episode.turns[0].end)
            for position, cost in zip(first, costs, strict=False):
                episode.token_rewards[position] = episode.token_rewards.get(position, 0.0) - cost
            rewards.append(reward - sum(costs[: len(first)]))
        return rewards
