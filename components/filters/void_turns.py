"""SimpleTIR's filter (Xue et al. 2025)."""

from collections.abc import Sequence
from dataclasses import replace

from components.filters.base import Filter
from components.types import Episode, Group


class VoidTurns(Filter):
    """An episode with a reply that was neither an action nor an answer stays in the baseline, and is not trained."""

    def keep(self, groups: Sequence[Group], seed: int) -> list[Group]:
        def masked(episode: Episode) -> Episode:
            return episode if all(each.valid for each in episode.exchanges) else replace(episode, masked=True)

        return [replace(group, episodes=list(map(masked, group.episodes))) for group in groups]
