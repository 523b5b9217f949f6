"""Two episodes as a group for a loss on pairs."""

from dataclasses import replace

from components.types import Episode, Group, Score


def as_pair(chosen: Episode, rejected: Episode) -> Group:
    """Copies with the rewards 1 and 0, and no other."""
    pair = zip((chosen, rejected), (1.0, 0.0), strict=True)
    blank = [
        replace(each, score=Score(reward), token_rewards={}, dense_rewards=None, measured={}) for each, reward in pair
    ]
    return Group(chosen.task, blank)
