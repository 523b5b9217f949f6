"""An advantage from the probability that a response is preferred to an opponent's."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

from components.advantages.base import Advantage, Advantages, on_tokens
from components.types import Episode, Group, Source
from components.utils.curves import logistic


class Preference(Advantage):
    """A = the mean probability of beating an opponent - 1/2. That is sigmoid(R - R'), or a pairwise judge's win rate.

    The opponents are the group's responses that the policy did not sample or, if there are none, all the others.
    """

    min_samples = 2

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        return on_tokens(groups, [_advantage(episode, group) for group in groups for episode in group.scored])


def _advantage(episode: Episode, group: Group) -> float:
    if "win_rate" in episode.score.parts:
        return episode.score.parts["win_rate"] - 0.5
    others = [other for other in group.scored if other is not episode]
    opponents = [other for other in others if other.source == Source.GIVEN] or others
    own = episode.score.reward or 0
    return fmean([logistic(own - (other.score.reward or 0)) for other in opponents] or [0.5]) - 0.5
