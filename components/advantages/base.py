"""How much better than expected each sampled token was."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from components.types import Episode, Group
from components.types.needs import Declaring

if TYPE_CHECKING:
    import numpy as np

Advantages = list["np.ndarray"]
"""One array per scored episode, in the order of the groups, with one value per sampled token."""


class Advantage(Declaring, ABC):
    """Sees the whole batch. Episodes that could not be scored get no advantage and are not trained.

    What it `needs` of the models is in each episode's `measured`.
    """

    reads_rewards = True
    """False where it reads only whether each episode succeeded, so that shaping would change nothing."""

    @property
    def min_samples(self) -> int:
        """The fewest samples per prompt that can give a signal."""
        return 1

    @abstractmethod
    def estimate(self, groups: Sequence[Group]) -> Advantages: ...

    def returns(self, groups: Sequence[Group]) -> Advantages:
        """What a critic should have predicted, where this estimator uses one."""
        return [to_go(token_rewards(episode), 1.0) for group in groups for episode in group.scored]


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
        """One advantage for each of at least one reward. Without `reads_rewards`, they are 1 for a success or 0."""

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        import numpy as np

        outcomes = (group.rewards if self.reads_rewards else group.successes for group in groups if group.scored)
        return on_tokens(groups, [value for each in outcomes for value in self.of_rewards(np.array(each, float))])


class AdvantageModifier(Declaring, ABC):
    @abstractmethod
    def modify(self, groups: Sequence[Group], advantages: Advantages) -> Advantages: ...


class GroupScaling(AdvantageModifier):
    """A modifier that multiplies each episode's advantages by one number."""

    @abstractmethod
    def factors(self, episodes: Sequence[Episode]) -> Sequence[float]:
        """For the scored episodes of one group."""

    def modify(self, groups: Sequence[Group], advantages: Advantages) -> Advantages:
        factors = (factor for group in groups if group.scored for factor in self.factors(group.scored))
        return [values * factor for values, factor in zip(advantages, factors, strict=True)]


def on_tokens(groups: Sequence[Group], values: Iterable[float]) -> Advantages:
    """One value for each scored episode, on all of its tokens."""
    import numpy as np

    episodes = (episode for group in groups for episode in group.scored)
    return [np.full(episode.length, value, dtype=np.float64) for episode, value in zip(episodes, values, strict=True)]


def centred(rewards: np.ndarray) -> np.ndarray:
    """Rewards minus their mean. Exactly 0 where all are equal, which the rounded mean of 0.2s would not give."""
    shifted = rewards - rewards[0]
    return shifted - shifted.mean()


def deviation(values: np.ndarray) -> float:
    """The sample standard deviation, and 0 for fewer than two."""
    return float(centred(values).std(ddof=1)) if len(values) > 1 else 0.0


def whitened(advantages: Advantages, ddof: int = 1) -> Advantages:
    """To mean 0 and variance 1 over all of the batch's tokens."""
    import numpy as np

    if sum(map(len, advantages)) < 2:
        return [0 * values for values in advantages]
    flat = centred(np.concatenate(advantages))
    flat /= np.sqrt(flat.var(ddof=ddof) + 1e-8)
    return list(np.split(flat, np.cumsum([len(values) for values in advantages])[:-1]))


def token_rewards(episode: Episode) -> np.ndarray:
    """The reward of each sampled token. They add up to the episode's."""
    import numpy as np

    rewards = np.array([episode.token_rewards.get(position, 0.0) for position in episode.sampled])
    rewards[-1:] += (episode.score.reward or 0.0) - rewards.sum()
    return rewards


def to_go(values: np.ndarray, discount: float) -> np.ndarray:
    """Each value plus the discounted sum of those after it."""
    import numpy as np

    sums = itertools.accumulate(reversed(values.tolist()), lambda later, value: value + discount * later)
    return np.array(list(sums)[::-1], dtype=np.float64)
