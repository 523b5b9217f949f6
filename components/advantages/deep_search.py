"""DeepSearch's advantage (Wu et al. 2025)."""

from collections.abc import Sequence

from components.advantages.base import Advantage, Advantages, centred
from components.types import CUT_OFF, Episode, Group
from components.types.needs import Prepared

NODE_SCORES = Prepared("node scores")
"""For each token of a response that a search found, the score of the node that it lies in."""


class NodeScores(Advantage):
    """A = the token's score - the group's mean final score. What shapers have added to the reward is added to both.

    The final score is +1 for a success that was not cut off, and else -1. It is also the score of the leaf's tokens,
    and of all tokens of a response that no search found. In an inner node the score is tanh(q).
    """

    min_samples = 2

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        import numpy as np

        advantages = []
        for episodes in (group.scored for group in groups if group.scored):
            finals = [outcome(each) + (each.score.reward or 0) - (each.score.raw_reward or 0) for each in episodes]
            for episode, final in zip(episodes, centred(np.array(finals)), strict=True):
                scores = episode.measured.get(NODE_SCORES, np.full(episode.length, outcome(episode)))
                advantages.append(scores - outcome(episode) + final)
        return advantages


def outcome(episode: Episode) -> float:
    return 1.0 if episode.succeeded and episode.stop_reason not in CUT_OFF else -1.0
