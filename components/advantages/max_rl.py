"""Maximum likelihood reinforcement learning (Tajwar et al. 2026)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from components.advantages.base import GroupAdvantage, centred

if TYPE_CHECKING:
    import numpy as np


class MaxRl(GroupAdvantage):
    """A = (c - p) / p, so that a hard task weighs about 1 / p. A group without a success gets 0."""

    reads_rewards = False

    def of_rewards(self, rewards: np.ndarray) -> np.ndarray:
        return centred(rewards) / (float(rewards.mean()) or 1.0)
