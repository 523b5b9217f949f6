"""Training a value model on the policy's samples, for value augmented sampling (Han et al. 2024)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.advantages.base import to_go
from components.losses.values import TARGETS
from components.models.run_context import RunContext
from components.rollouts.group import GroupRollout
from components.types import AuxiliaryBatch, Group
from components.types.needs import Need
from components.utils.bounds import Share

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class ValueSamples(GroupRollout):
    """Trains the head of `models.value` towards the lambda-return after each sampled token, without a discount."""

    lam: Share = 0.95
    roles = ("value",)

    def auxiliary_batches(
        self, sampled: Sequence[Group], kept: Sequence[Group], run_context: RunContext
    ) -> list[AuxiliaryBatch]:
        end = run_context.text.end_token
        groups = [Group(own.task, [each.shifted(end) for each in own.scored if each.length]) for own in kept]
        episodes = [episode for group in groups for episode in group.episodes]
        for episode, values in zip(episodes, run_context.role("value").outputs(episodes, Need.VALUES), strict=True):
            episode.measured[TARGETS] = lambda_returns(values[:, 0], episode.score.reward or 0.0, self.lam)
        return [AuxiliaryBatch(groups, model="value")]


def lambda_returns(values: np.ndarray, reward: float, lam: float) -> np.ndarray:
    """G = (1 - lam) V(next) + lam G(next), and after the last token G = the reward."""
    import numpy as np

    return to_go(np.concatenate([(1 - lam) * values[1:], [reward]]), lam)
