"""SPIRAL's role-conditioned advantage (Liu et al. 2025)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from components.advantages.base import Advantage, Advantages, on_tokens
from components.types import Group
from components.utils.bounds import Share


class RoleBaseline(Advantage):
    """A = R - b, where b is a moving average of the rewards of the episode's role.

    b starts at 0, and after each episode b = decay b + (1 - decay) R.
    """

    def __init__(self, decay: Share = 0.95) -> None:
        self.decay = decay
        self._baselines: dict[str, float] = {}

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        values = []
        for group in groups:
            for episode, reward in zip(group.scored, group.rewards, strict=True):
                baseline = self._baselines.get(role := episode.role or "", 0.0)
                values.append(reward - baseline)
                self._baselines[role] = self.decay * baseline + (1 - self.decay) * reward
        return on_tokens(groups, values)

    def state_dict(self) -> dict[str, Any]:
        return {"baselines": self._baselines}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._baselines = state["baselines"]
