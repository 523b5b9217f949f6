"""OREAL's choice of samples (Lyu et al. 2025)."""

from collections.abc import Sequence
from dataclasses import replace

from components.filters.base import Filter
from components.types import Group
from components.utils.seeds import derive_seed


class OneOfEach(Filter):
    """Trains on one random success and one random failure of each group that has both. The rest are its baseline."""

    min_samples = 2

    def keep(self, groups: Sequence[Group], seed: int) -> list[Group]:
        kept = []
        for group in groups:
            shuffled = sorted(group.scored, key=lambda episode: derive_seed(seed, episode.seed))
            chosen = {episode.succeeded: id(episode) for episode in shuffled if not episode.masked}
            if len(chosen) == 2:
                episodes = [
                    each if id(each) in chosen.values() else replace(each, masked=True) for each in group.episodes
                ]
                kept.append(replace(group, episodes=episodes))
        return kept
