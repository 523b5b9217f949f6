"""Advantages that differ from one turn of a dialogue to the next."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.advantages.base import Advantage, Advantages, centred, deviation, to_go, turn_rewards, whitened
from components.types import Episode, Group
from components.types.needs import OLD_VALUES
from components.utils.bounds import NonNegative, Positive, Share

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class MtGrpo(Advantage):
    """The last turn has A = z(its reward). Earlier turns have that plus lam z(the sum of their rewards).

    z standardises over the group. An episode of one turn has A = z(R).
    """

    lam: NonNegative = 1.0
    eps: Positive = 1e-4

    min_samples = 2

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        advantages = []
        for group in (group for group in groups if group.scored):
            rewards = [turn_rewards(episode) for episode in group.scored]
            outcomes, earlier = (
                self._standardised([own[-1] for own in rewards]),
                self._standardised([sum(own[:-1]) for own in rewards]),
            )
            for episode, outcome, turn, whole in zip(
                group.scored, outcomes, earlier, self._standardised(group.rewards), strict=True
            ):
                before = [outcome + self.lam * turn] * (len(episode.turns) - 1)
                advantages.append(on_turns(episode, [*before, outcome if before else whole]))
        return advantages

    def _standardised(self, rewards: list[float]) -> np.ndarray:
        import numpy as np

        return centred(np.array(rewards)) / (deviation(np.array(rewards)) + self.eps)


@dataclass(frozen=True)
class Trloo(Advantage):
    """Leave-one-out by turn: A = the discounted return from turn t on - its mean over the other episodes with a turn t.

    If no other episode has a turn t, there is no baseline.
    """

    gamma: Share = 1.0

    min_samples = 2

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        import numpy as np

        advantages: Advantages = []
        for group in (group for group in groups if group.scored):
            returns = [to_go(np.array(turn_rewards(episode)), self.gamma) for episode in group.scored]
            for turn in range(max(map(len, returns))):
                with_turn = [own for own in returns if turn < len(own)]
                if (count := len(with_turn)) > 1:
                    for own, value in zip(with_turn, centred(np.array([own[turn] for own in with_turn])), strict=True):
                        own[turn] = value * count / (count - 1)
            advantages += map(on_turns, group.scored, returns)
        return advantages


@dataclass(frozen=True)
class TurnGae(Advantage):
    """GAE over turns, with one value for each, read before its first token. It is whitened over the batch's turns."""

    gamma: Share = 0.9
    lam: Share = 0.95

    needs = (OLD_VALUES,)

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        episodes = [episode for group in groups for episode in group.scored]
        return list(map(on_turns, episodes, whitened([self._unwhitened(episode) for episode in episodes])))

    def returns(self, groups: Sequence[Group]) -> Advantages:
        """Only the first token of each turn is trained. The others have their own value as their target."""
        episodes = [episode for group in groups for episode in group.scored]
        targets = [episode.measured[OLD_VALUES].astype(float) for episode in episodes]
        for episode, own in zip(episodes, targets, strict=True):
            own[first_tokens(episode)] += self._unwhitened(episode)
        return targets

    def _unwhitened(self, episode: Episode) -> np.ndarray:
        values = episode.measured[OLD_VALUES][first_tokens(episode)].astype(float)
        td_errors = turn_rewards(episode) - values
        td_errors[:-1] += self.gamma * values[1:]
        return to_go(td_errors, self.gamma * self.lam)


def on_turns(episode: Episode, values: Iterable[float]) -> np.ndarray:
    """Broadcast one value for each turn to all of its tokens."""
    import numpy as np

    return np.repeat(np.array(list(values), float), [turn.end - turn.start for turn in episode.turns])


def first_tokens(episode: Episode) -> list[int]:
    """The index of each turn's first token among the sampled tokens."""
    lengths = [turn.end - turn.start for turn in episode.turns]
    return list(itertools.accumulate(lengths[:-1], initial=0))
