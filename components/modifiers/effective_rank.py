"""VERL's shaping by the effective rank of a response's hidden states (Huang et al. 2025)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

from components.advantages.base import AdvantageModifier, Advantages
from components.types import Group
from components.types.needs import HiddenStates, HiddenStatistic, Key, Old
from components.utils.bounds import Portion, Positive, PositiveInt

if TYPE_CHECKING:
    from torch import Tensor

_LARGEST_DEVIATION = 5.0


@dataclass(frozen=True)
class RankDynamics(HiddenStatistic):
    """An episode's effective rank, with its velocity and acceleration over prefixes that grow by `stride` tokens."""

    stride: int
    per_episode = True

    def __call__(self, hidden: HiddenStates) -> Tensor:
        states = hidden.states.detach()
        ranks = [effective_rank(states[:end]) for end in range(self.stride + 1, len(states) + 1, self.stride)]
        deltas = [rank - fmean(ranks[:count]) for count, rank in enumerate(ranks) if count]
        velocity = fmean(deltas) if deltas else 0.0
        acceleration = (deltas[-1] - deltas[0]) / (len(deltas) - 1) if len(deltas) > 1 else 0.0
        return states.new_tensor([[effective_rank(states), velocity, acceleration]])


def effective_rank(states: Tensor) -> float:
    """exp(the entropy of the singular values, scaled to sum to 1) of the mean-centred (tokens, width) matrix."""
    import torch

    values = torch.linalg.svdvals(states.double() - states.double().mean(dim=0))
    return math.exp(torch.special.entr(values / values.sum()).sum()) if values.any() else 0.0


class EffectiveRank(AdvantageModifier):
    """A += min(max(phi, 0), |A| / kappa), with phi = b tanh(d_ER) + (1 - b) tanh(d_ERV) and b = sigmoid(2 d_ERA).

    ER is the effective rank of the response's hidden states, and ERV and ERA its velocity and acceleration along the
    response. d is a value's deviation from its moving average, relative to that and clipped to ±5. The averages start
    at 0, and take in the previous step's means after they have been used. The first step has no bonus.
    """

    def __init__(self, kappa: Positive = 2.0, stride: PositiveInt = 40, rate: Portion = 0.3) -> None:
        self.kappa, self.rate, self._dynamics = kappa, rate, Old(RankDynamics(stride))
        self._averages = [0.0] * 3
        self._previous: list[float] | None = None

    @property
    def needs(self) -> tuple[Key, ...]:
        return (self._dynamics,)

    def modify(self, groups: Sequence[Group], advantages: Advantages) -> Advantages:
        import numpy as np
        from scipy.special import expit

        if not advantages:
            return advantages
        found = np.array([episode.measured[self._dynamics] for group in groups for episode in group.scored], float)
        previous, self._previous = self._previous, found.mean(axis=0).tolist()
        if previous is None:
            return advantages
        averages = np.array(self._averages)
        deviations = ((found - averages) / (np.abs(averages) + 1e-8)).clip(-_LARGEST_DEVIATION, _LARGEST_DEVIATION)
        share = expit(2 * deviations[:, 2])
        bonuses = share * np.tanh(deviations[:, 0]) + (1 - share) * np.tanh(deviations[:, 1])
        self._averages = ((1 - self.rate) * averages + self.rate * np.array(previous)).tolist()
        pairs = zip(advantages, bonuses, strict=True)
        return [own + np.minimum(max(bonus, 0), np.abs(own) / self.kappa) for own, bonus in pairs]

    def state_dict(self) -> dict[str, Any]:
        return {"averages": self._averages, "previous": self._previous}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._averages, self._previous = state["averages"], state["previous"]
