"""The interface of a reward shaper, and helpers for writing one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from components.rollouts.base import StepPlan
from components.types import Episode, Group, Task, TokenArray
from components.types.needs import Declaring

if TYPE_CHECKING:
    import numpy as np


class Shaper(Declaring, ABC):
    """Changes the rewards in training. An evaluation reports the unshaped reward. A subclass implements `shape`."""

    reads_steps = False
    """Whether it needs a reward that fills in `Score.steps`."""

    def start(self, tasks: Sequence[Task]) -> None:
        """Receive the training tasks. It is called once, before any state is loaded."""

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        """Receive tasks that were added to the run. See `Curriculum.add_tasks` for when it is called."""

    @abstractmethod
    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        """Return the new reward of each scored episode, in the order of the groups. A step may call it again."""

    def step_metrics(self) -> Mapping[str, float]:
        """Values to log for this step. It is called once a step, after sampling."""
        return {}


def rewarded(groups: Sequence[Group]) -> Iterator[tuple[Episode, float]]:
    """Yield each scored episode with its reward, as the earlier shapers have left it."""
    return (pair for group in groups for pair in zip(group.scored, group.rewards, strict=True))


def in_place_of_raw(episode: Episode, value: float) -> float:
    """The reward that results if `value` replaces the unshaped reward, and what earlier shapers added stays."""
    return value + ((episode.score.reward or 0) - (episode.score.raw_reward or 0))


def add_token_rewards(episode: Episode, rewards: np.ndarray) -> None:
    """Add these rewards to the episode's first `len(rewards)` sampled tokens."""
    import numpy as np

    earlier = episode.dense_rewards or ()
    total = np.zeros(max(len(earlier), len(rewards)))
    total[: len(earlier)] = earlier
    total[: len(rewards)] += rewards
    episode.dense_rewards = TokenArray("d").followed_by(total)


def sampled_positions(episode: Episode) -> np.ndarray:
    """The positions of the tokens that the policy sampled."""
    import numpy as np

    return episode.of_sampled(np.arange(len(episode.token_ids)))


def response_positions(episode: Episode) -> range:
    """The positions of the tokens that make up `episode.response`. In a dialogue, that is the last reply."""
    start = episode.exchanges[-2].resume if len(episode.exchanges) > 1 else episode.response_start
    return range(start, episode.exchanges[-1].end if episode.exchanges else len(episode.token_ids))
