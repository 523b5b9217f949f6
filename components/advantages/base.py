"""How much better than expected each sampled token was."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from components.types import Group

if TYPE_CHECKING:
    import numpy as np

Advantages = list["np.ndarray"]
"""One array per scored episode, in the order of the groups, with one value per sampled token."""


class Advantage(ABC):
    """Sees the whole batch. Episodes that could not be scored get no advantage and are not trained."""

    min_samples = 1
    """The fewest samples per prompt that can give a signal."""

    @abstractmethod
    def estimate(self, groups: Sequence[Group]) -> Advantages: ...


class GroupAdvantage(Advantage):
    """An estimator that needs only the rewards of one group.

    ```python
    class BestOnly(GroupAdvantage):
        def of_rewards(self, rewards):
            return (rewards == rewards.max()) - (rewards == rewards.max()).mean()
    ```
    """

    min_samples = 2

    @abstractmethod
    def of_rewards(self, rewards: np.ndarray) -> np.ndarray:
        """One advantage for each of at least one reward."""

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        import numpy as np

        return [
            np.full(episode.length, advantage, dtype=np.float64)
            for group in groups
            if group.scored
            for episode, advantage in zip(group.scored, self.of_rewards(np.array(group.rewards, float)), strict=True)
        ]


class AdvantageModifier(ABC):
    @abstractmethod
    def modify(self, groups: Sequence[Group], advantages: Advantages) -> Advantages: ...


def centred(rewards: np.ndarray) -> np.ndarray:
    """Rewards minus their mean. Exactly 0 where all are equal, which the rounded mean of 0.2s would not give."""
    shifted = rewards - rewards[0]
    return shifted - shifted.mean()
