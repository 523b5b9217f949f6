"""DCPO's smooth advantage standardisation (Yang et al. 2025, equations 7 and 8)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from components.advantages.base import Advantage, Advantages, centred, deviation, on_tokens
from components.types import Group

if TYPE_CHECKING:
    import numpy as np


class Dcpo(Advantage):
    """On a task's n-th visit, A is whichever of ((n - 1) a + b) / n and (a + (n - 1) b) / n is closer to 0.

    a is R standardised over this group, and b is R standardised over all visits so far. So equal rewards can have an
    advantage on a later visit.
    """

    min_samples = 2

    def __init__(self) -> None:
        self._history: dict[str, tuple[int, float, float]] = {}
        """By task: its visits, and the mean and variance of its rewards."""

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        return on_tokens(groups, [value for group in groups if group.scored for value in self._visit(group)])

    def _visit(self, group: Group) -> np.ndarray:
        import numpy as np

        rewards = np.array(group.rewards, float)
        mean, spread = float(rewards[0] - centred(rewards)[0]), deviation(rewards)
        earlier, old_mean, old_variance = self._history.get(group.task.id, (0, mean, 0.0))
        visits = earlier + 1
        all_mean = old_mean + (mean - old_mean) / visits
        variance = (earlier * old_variance + spread**2 + earlier / visits * (mean - old_mean) ** 2) / visits
        self._history[group.task.id] = (visits, all_mean, variance)
        by_group = centred(rewards) / spread if spread else 0 * rewards
        by_all = (rewards - all_mean) / math.sqrt(variance) if variance else 0 * rewards
        mostly_group, mostly_all = (earlier * by_group + by_all) / visits, (by_group + earlier * by_all) / visits
        return np.where(abs(mostly_group) < abs(mostly_all), mostly_group, mostly_all)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self._history}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._history = state["history"]
