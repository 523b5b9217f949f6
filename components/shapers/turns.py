"""Shapers of the rewards of single turns."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.rollouts.base import StepPlan
from components.shapers.base import Shaper, add_token_rewards, rewarded
from components.types import Group, StopReason
from components.types.needs import OLD_LOGPROBS, Need
from components.utils.bounds import NonNegative


@dataclass(frozen=True)
class GatedReward(Shaper):
    """Earlier turns' rewards count only if the episode reached no limit, and the rest of R is at least `gate`."""

    gate: float = 0.5

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        rewards = []
        for episode, reward in rewarded(groups):
            earlier = {each.end - 1: each.reward for each in episode.exchanges[:-1] if each.reward}
            of_earlier_turns = sum(earlier.values())
            passes_gate = (
                episode.stop_reason == StopReason.STOP
                and (episode.score.raw_reward or 0) - of_earlier_turns >= self.gate
            )
            if not passes_gate:
                for position, own in earlier.items():
                    episode.token_rewards[position] -= own
                reward -= of_earlier_turns
            rewards.append(reward)
        return rewards


@dataclass(frozen=True)
class FirstTurnKl(Shaper):
    """Each token of the first turn costs weight × (lp - reference), which keeps that turn close to the reference."""

    weight: NonNegative = 0.1

    needs = (OLD_LOGPROBS, Need.REFERENCE)

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        plan.sampler.measure([episode for episode, _ in rewarded(groups)], self.needs)
        rewards = []
        for episode, reward in rewarded(groups):
            log_ratios = episode.measured[OLD_LOGPROBS] - episode.measured[Need.REFERENCE]
            costs = self.weight * log_ratios[: episode.turns[0].end - episode.turns[0].start]
            add_token_rewards(episode, -costs)
            rewards.append(reward - float(costs.sum(dtype=float)))
        return rewards
