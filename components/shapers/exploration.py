"""RLSP's reward for thinking longer, as the authors' code gives it (Ye et al. 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.errors import ConfigError, did_you_mean
from components.rollouts.base import StepPlan
from components.shapers.base import Shaper, rewarded
from components.types import Episode, Group
from components.utils.bounds import NonNegative, Share


@dataclass(frozen=True)
class ExplorationReward(Shaper):
    """Penalises short responses: R -= cost × sampling.max_tokens / L.

    If `effort` names a part of the reward, R then becomes (1 - effort_weight) R + effort_weight × that part.
    """

    cost: NonNegative = 0.125
    effort: str | None = None
    effort_weight: Share = 0.2

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        rewards = []
        for episode, reward in rewarded(groups):
            reward -= self.cost * plan.decoding.max_tokens / max(episode.response_length, 1)
            rewards.append(reward + self.effort_weight * (self._effort(episode) - reward) if self.effort else reward)
        return rewards

    def _effort(self, episode: Episode) -> float:
        parts = episode.score.parts
        if self.effort not in parts and not episode.score.failure:
            raise ConfigError(f"The reward has no part {self.effort}. {did_you_mean(str(self.effort), parts)}")
        return parts.get(str(self.effort), 0.5)  # The authors' value where the judge fails.
