"""LENS (Feng et al. 2025, section 5.1), which penalises a wrong answer by the policy's confidence in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.advantages.base import Advantage, Advantages, centred, deviation, on_tokens
from components.types import Group
from components.types.needs import OLD_LOGPROBS
from components.utils.bounds import NonNegative, Positive

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Lens(Advantage):
    """R' = 1 for a success, else -q / (G (D - q)), with q = exp(mean old log-probability).

    D = max(2 max q, 1 / mean(success / q)). A group with a success standardises R'. One without has D = 2 max q and
    A = alpha (R' - mean), so it has a gradient although its rewards are equal.
    """

    alpha: NonNegative = 0.25
    eps: Positive = 1e-6

    min_samples = 2
    reads_rewards = False
    needs = (OLD_LOGPROBS,)

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        return on_tokens(groups, [value for group in groups if group.scored for value in self._of_group(group)])

    def _of_group(self, group: Group) -> np.ndarray:
        import numpy as np

        right = np.array(group.successes, float)
        confidence = np.exp([episode.measured[OLD_LOGPROBS].mean(dtype=float) for episode in group.scored])
        difficulty = max(2 * confidence.max(), 1 / (right / confidence).mean() if right.any() else 0)
        calibrated = right - (1 - right) * confidence / (len(right) * (difficulty - confidence))
        return centred(calibrated) * (1 / (deviation(calibrated) + self.eps) if right.any() else self.alpha)
