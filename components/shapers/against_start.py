"""Rewards measured against those of the starting model's responses: PAR (Fu et al. 2025) and InfAlign's."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from statistics import fmean
from typing import Annotated, Any

from annotated_types import Ge, Le

from components.rollouts.base import GroupRequest, StepPlan
from components.shapers.base import Shaper, in_place_of_raw, rewarded
from components.types import Group
from components.types.needs import Need
from components.utils.bounds import Positive, PositiveInt
from components.utils.curves import logistic


class AgainstStart(Shaper):
    """Compares each reward with the starting model's, which are sampled when a task is first drawn, and cached."""

    needs = (Need.START_SAMPLES,)

    def __init__(self, samples: int) -> None:
        self.samples = samples
        self._rewards: dict[str, list[float]] = {}

    @abstractmethod
    def against(self, reward: float, baselines: Sequence[float]) -> float:
        """The new reward, given the starting model's rewards on the same task."""

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        new = {group.task.id: group.task for group in groups if group.scored and not self._rewards.get(group.task.id)}
        requests = [GroupRequest(task, plan.seeds(self.samples), plan.decoding) for task in new.values()]
        self._rewards |= {group.task.id: group.rewards for group in plan.sampler.starting.probe(requests)}
        rewards = []
        for episode, _ in rewarded(groups):
            own = episode.score.raw_reward or 0
            # If no baseline could be scored, every response ties, and the next draw of the task tries again.
            rewards.append(in_place_of_raw(episode, self.against(own, self._rewards[episode.task.id] or [own])))
        return rewards

    def state_dict(self) -> dict[str, Any]:
        return {"rewards": self._rewards}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rewards = state["rewards"]


class PreferenceAsReward(AgainstStart):
    """R = the mean of sigmoid(steepness (R - R')) over the rewards R' of `samples` responses of the starting model."""

    def __init__(self, samples: PositiveInt = 10, steepness: Positive = 1.0) -> None:
        super().__init__(samples)
        self.steepness = steepness

    def against(self, reward: float, baselines: Sequence[float]) -> float:
        return fmean(logistic(self.steepness * (reward - other)) for other in baselines)


class CalibrateTransform(AgainstStart):
    """R = sign(t) exp(t u), where u is the share of the starting model's samples that it beats, ties counting half.

    A positive t trains for best-of-N, and a negative one for worst-of-N. At t = 0, R = u.
    """

    def __init__(self, samples: PositiveInt = 100, t: Annotated[float, Ge(-50), Le(50)] = 10.0) -> None:
        super().__init__(samples)
        self.t = t

    def against(self, reward: float, baselines: Sequence[float]) -> float:
        beaten = fmean((reward > other) + (reward == other) / 2 for other in baselines)
        return math.copysign(math.exp(self.t * beaten), self.t) if self.t else beaten
