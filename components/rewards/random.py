"""The control: a reward that says nothing about the response."""

from collections.abc import Sequence

from components.errors import ConfigError
from components.rewards.base import Reward
from components.types import Episode, Score
from components.utils.bounds import Share
from components.utils.seeds import derive_seed


class RandomReward(Reward):
    """1 with `probability`, else 0. The draw depends on the episode's seed alone, so there is no state to save."""

    def __init__(self, probability: Share = 0.5) -> None:
        if not 0 <= probability <= 1:
            raise ConfigError(f"The random reward's probability is {probability}. Set it between 0 and 1.")
        self.probability = probability

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        threshold = self.probability * 2**63
        return [Score(float(derive_seed(episode.seed, "random reward") < threshold)) for episode in episodes]
