"""Router-R1's reward (Zhang et al. 2025): the answer's match, against what the calls to other models cost."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from components.rewards.composite import Composite
from components.rewards.scoring.failures import score_safely
from components.types import Episode, Score
from components.utils.bounds import PositiveInt, Share


class RouterReward(Composite):
    """R = -1 for bad tags or an unknown model, 0 for a wrong answer, and else (1 - weight) × base + weight × C.

    With x = √(the cost of the episode's calls), and q5 and q95 the percentiles of the last `window` x, this one
    included: C = 1 - clip((x - q5) / (q95 - q5), 0, 1), or 0.5 if they are equal.
    """

    def __init__(self, base: Any, weight: Share = 0.0, window: PositiveInt = 1000) -> None:
        super().__init__({"base": base})
        self.weight, self.window = weight, window
        self._recent: list[float] = []

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        scores = []
        for episode, base in zip(episodes, score_safely(self.parts["base"], episodes), strict=True):
            facts = episode.outcome.parts if episode.outcome else {}
            saving = self.saving(facts.get("cost", 0.0))
            reward = base.reward and (1 - self.weight) * base.reward + self.weight * saving
            reward = -1.0 if facts.get("bad_format") else reward
            scores.append(replace(base, reward=reward, parts={**base.parts, "saving": saving}, weights={}))
        return scores

    def saving(self, cost: float) -> float:
        import numpy as np

        self._recent = [*self._recent, math.sqrt(cost)][-self.window :]
        low, high = np.percentile(self._recent, [5, 95])
        return 0.5 if low == high else 1 - float(np.clip((self._recent[-1] - low) / (high - low), 0, 1))

    def state_dict(self) -> dict[str, Any]:
        return {"recent": self._recent, "parts": self._state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._recent = state["recent"]
        self._load_state_dict(state["parts"])
