"""The interfaces of advantage estimators and modifiers, and the arithmetic that they share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from components.types import Episode, Group
from components.types.needs import Declaring, Prepared

if TYPE_CHECKING:
    import numpy as np

Advantages = list["np.ndarray"]
"""One array per scored episode, in the order of the groups, with one value per sampled token."""

KL_COSTS = Prepared("KL costs")
"""The key in `Episode.measured` of what `algo.kl_in=reward` charges for each sampled token."""


class _AdvantageStage(Declaring, ABC):
    def hindrance(self, groups: Sequence[Group]) -> str | None:
        """Why it cannot learn from these groups, and what to change. A run warns if that lasts for some steps."""
        return None


class Advantage(_AdvantageStage):
    """Estimates advantages from the whole batch. Episodes that could not be scored get none, and are not trained on.

    Whatever it lists in `needs` is in each episode's `measured`.
    """

    reads_rewards = True
    """It is False if the estimator reads only whether each episode succeeded, so that shaping has no effect."""

    @property
    def min_samples(self) -> int:
        """The lowest `batch.samples` with which the advantages can differ from 0."""
        return 1

    @abstractmethod
    def estimate(self, groups: Sequence[Group]) -> Advantages:
        """Return an array for each scored episode, with the advantage of each of its sampled tokens."""

    def returns(self, groups: Sequence[Group]) -> Advantages:
        """The targets of the critic, in the same layout, if this estimator uses one."""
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
        """Return an advantage for each reward of a non-empty group. Without `reads_rewards`, the rewards are 0 or 1."""

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        import numpy as np

        outcomes = (group.rewards if self.reads_rewards else group.successes for group in groups if group.scored)
        return on_tokens(groups, [value for each in outcomes for value in self.of_rewards(np.array(each, float))])


class AdvantageModifier(_AdvantageStage):
    """Changes the advantages after they have been estimated."""

    @abstractmethod
    def modify(self, groups: Sequence[Group], advantages: Advantages) -> Advantages:
        """Return new advantages, in the same layout."""


class GroupScaling(AdvantageModifier):
    """A modifier that multiplies each episode's advantages by one number."""

    @abstractmethod
    def factors(self, episodes: Sequence[Episode]) -> Sequence[float]:
        """Return the factor of each scored episode of one group."""

    def modify(self, groups: Sequence[Group], advantages: Advantages) -> Advantages:
        factors = (factor for group in groups if group.scored for factor in self.factors(group.scored))
        return [values * factor for values, factor in zip(advantages, factors, strict=True)]


def on_tokens(groups: Sequence[Group], values: Iterable[float]) -> Advantages:
    """Broadcast one value for each scored episode to all of its sampled tokens."""
    import numpy as np

    episodes = (episode for group in groups for episode in group.scored)
    return [np.full(episode.length, value, dtype=np.float64) for episode, value in zip(episodes, values, strict=True)]


def centred(rewards: np.ndarray) -> np.ndarray:
    """Subtract the mean. Equal rewards give exactly 0, which subtracting the rounded mean of 0.2s would not."""
    shifted = rewards - rewards[0]
    return shifted - shifted.mean()


def deviation(values: np.ndarray) -> float:
    """The sample standard deviation, or 0 for fewer than two values."""
    return float(centred(values).std(ddof=1)) if len(values) > 1 else 0.0


def whitened(advantages: Advantages, ddof: int = 1) -> Advantages:
    """Normalise to mean 0 and variance 1 over all of the batch's tokens."""
    import numpy as np

    if sum(map(len, advantages)) < 2:
        return [0 * values for values in advantages]
    flat = centred(np.concatenate(advantages))
    flat /= np.sqrt(flat.var(ddof=ddof) + 1e-8)
    return list(np.split(flat, np.cumsum([len(values) for values in advantages])[:-1]))


def token_rewards(episode: Episode) -> np.ndarray:
    """The reward of each sampled token. What belongs to no token goes to the last, so they sum to the episode's."""
    rewards = _own_rewards(episode)
    rewards[-1:] += (episode.score.reward or 0.0) - rewards.sum()
    return rewards


def turn_rewards(episode: Episode) -> list[float]:
    """The reward of each trained turn. What belongs to no token goes to the last, so they sum to the episode's."""
    earlier, start = [], 0
    rewards = _own_rewards(episode)
    for turn in episode.turns[:-1]:
        end = start + turn.end - turn.start
        earlier.append(float(rewards[start:end].sum()))
        start = end
    return [*earlier, (episode.score.reward or 0.0) - sum(earlier)]


def _own_rewards(episode: Episode) -> np.ndarray:
    """For each sampled token, the reward that was assigned to it, minus any KL cost."""
    import numpy as np

    by_position = np.zeros(len(episode.token_ids))
    by_position[list(episode.token_rewards)] = list(episode.token_rewards.values())
    rewards = episode.of_sampled(by_position)
    if episode.dense_rewards:
        rewards[: len(episode.dense_rewards)] += episode.dense_rewards
    return rewards - episode.measured.get(KL_COSTS, 0.0)


def to_go(values: np.ndarray, discount: float) -> np.ndarray:
    """The discounted cumulative sum from the end: each value plus `discount` times the result for the next one."""
    backwards = values[::-1].astype(float)
    if discount == 1 or len(values) < 2:
        return backwards.cumsum()[::-1].copy()
    from scipy.signal import lfilter  # It takes a second to import, so only a discount pays for it.

    sums: np.ndarray = lfilter([1.0], [1.0, -discount], backwards)
    return sums[::-1].copy()  # torch takes no array with a negative stride.
