"""Generalised advantage estimation (Schulman et al. 2015, equation 16)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.advantages.base import Advantage, Advantages, to_go, token_rewards, whitened
from components.advantages.turns import first_tokens
from components.types import Episode, Group
from components.types.needs import OLD_VALUES
from components.utils.bounds import Share

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Gae(Advantage):
    """δ = reward + gamma V(next) - V, and A = δ + gamma lam A(next), whitened over the batch's tokens.

    The critic's target is A + V before whitening. V is 0 after the last token. From the end of one turn to the next,
    turn_gamma and turn_lam take their places, where they are set.
    """

    gamma: Share = 1.0
    lam: Share = 1.0
    whiten: bool = True
    turn_gamma: Share | None = None
    turn_lam: Share | None = None

    needs = (OLD_VALUES,)

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        advantages = [self._raw(episode) for group in groups for episode in group.scored]
        return whitened(advantages) if self.whiten else advantages

    def returns(self, groups: Sequence[Group]) -> Advantages:
        return [self._raw(episode) + episode.measured[OLD_VALUES] for group in groups for episode in group.scored]

    def _raw(self, episode: Episode) -> np.ndarray:
        values, later_turns = episode.measured[OLD_VALUES], set(first_tokens(episode)[1:])
        surprises = token_rewards(episode) - values
        if later_turns and (self.turn_gamma, self.turn_lam) != (None, None):
            gamma = self.gamma if self.turn_gamma is None else self.turn_gamma
            lam = self.lam if self.turn_lam is None else self.turn_lam
            for later in range(len(values) - 1, 0, -1):
                discount, trace = (gamma, lam) if later in later_turns else (self.gamma, self.lam)
                surprises[later - 1] += discount * (values[later] + trace * surprises[later])
            return surprises
        surprises[:-1] += self.gamma * values[1:]
        return to_go(surprises, self.gamma * self.lam)
