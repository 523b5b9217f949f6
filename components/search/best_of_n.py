"""Best-of-n sampling, the baseline of every other search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from components.engines.base import Decoding
from components.engines.decoders import Unguided
from components.rewards.functions.custom import as_reward
from components.rollouts.base import Sampler
from components.types import Episode, Group
from components.utils.bounds import PositiveInt
from components.utils.seeds import derive_seed


@dataclass(frozen=True)
class BestOfN(Unguided):
    """Samples n whole responses, and answers with the one that `reward` scores highest."""

    reward: Any
    n: PositiveInt = 8
    searches, single_turn_only = True, True

    def generate(self, episodes: Sequence[Episode], decoding: Decoding, sampler: Sampler) -> list[Episode]:
        groups = [
            Group(
                each.task, [replace(each.branch(0, derive_seed(each.seed, n)), group=each.seed) for n in range(self.n)]
            )
            for each in episodes
        ]
        sampler.generate([episode for group in groups for episode in group.episodes], decoding)
        sampler.scored_by(as_reward(self.reward)).score(groups)
        best = [max(group.episodes, key=_reward) for group in groups]
        sampler.discard(
            [each for group, kept in zip(groups, best, strict=True) for each in group.episodes if each is not kept]
        )
        return [replace(kept, group=episode.group, measured={}) for kept, episode in zip(best, episodes, strict=True)]


def _reward(episode: Episode) -> float:
    return -math.inf if episode.score.reward is None else episode.score.reward
