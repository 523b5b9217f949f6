"""TreeRL's advantage (Hou et al. 2025)."""

from __future__ import annotations

import math
from collections.abc import Sequence

from components.advantages.base import Advantage, Advantages, centred
from components.types import Episode, Group


class Tree(Advantage):
    """The tokens of a node n, between two forks, have A = (v(n) - v(root) + v(n) - v(parent)) / √(trained leaves under
    n).

    v is the mean reward of the leaves under a node. Without branches, A = 2 (R - mean).
    """

    min_samples = 2

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        return [values for group in groups if group.scored for values in _of_group(group)]


def _of_group(group: Group) -> Advantages:
    import numpy as np

    leaves = group.scored
    values, trained = centred(np.array(group.rewards)), np.array([not leaf.masked for leaf in leaves])
    advantages = []
    for leaf in leaves:
        shared = np.array([_shared(leaf, other) for other in leaves])
        own, above, start = np.zeros(leaf.length), 0.0, 0
        for end in sorted(set(shared[shared > 0].tolist())):
            under = shared >= end
            value = values[under].mean()
            own[start:end] = (2 * value - above) / math.sqrt(max(trained[under].sum(), 1))
            above, start = value, end
        advantages.append(own)
    return advantages


def _shared(leaf: Episode, other: Episode) -> int:
    """How many sampled tokens two leaves have in common because they branch from the same response."""
    if leaf is other:
        return leaf.length
    if leaf.parent == other.parent:
        return min(leaf.inherited, other.inherited)
    return leaf.inherited if leaf.parent == other.seed else other.inherited if other.parent == leaf.seed else 0
