"""Policy filtration (Shen and Zhang 2024, section 4)."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from components.filters.base import Filter
from components.types import Episode, Group
from components.utils.bounds import Portion


@dataclass(frozen=True)
class PolicyFiltration(Filter):
    """Resamples a `share` of each group, with replacement, by the rank of the rewards.

    The best response has the probability 1/2. The other half is spread over the others (`best_random`), or goes to the
    worst (`best_worst`).
    """

    strategy: Literal["best_random", "best_worst"] = "best_random"
    share: Portion = 0.4

    min_samples = 2

    def keep(self, groups: Sequence[Group], seed: int) -> list[Group]:
        rng = random.Random(seed)
        return [replace(group, episodes=self._drawn(group.scored, rng)) for group in groups if group.scored]

    def _drawn(self, episodes: list[Episode], rng: random.Random) -> list[Episode]:
        best, *others = sorted(episodes, key=lambda episode: (-(episode.score.reward or 0), rng.random()))
        others = (others if self.strategy == "best_random" else others[-1:]) or [best]
        count = max(1, round(self.share * len(episodes)))
        return [replace(best if rng.random() < 0.5 else rng.choice(others)) for _ in range(count)]
