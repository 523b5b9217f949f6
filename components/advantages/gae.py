"""Generalised advantage estimation (Schulman et al. 2015, equation 16)."""

from __future__ import annotations

import itertools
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

    The critic's target is A + V before whitening. V is 0 after the last token. Between the end of one turn and the
    start of the next, `turn_gamma` and `turn_lam` replace gamma and lam, if they are set.
    """

    gamma: Share = 1.0
    lam: Share = 1.0
    whiten: bool = True
    turn_gamma: Share | None = None
    turn_lam: Share | None = None

    needs = (OLD_VALUES,)

    def estimate(self, groups: Sequence[Group]) -> Advantages:
        advantages = [self._unwhitened(episode) for group in groups for episode in group.scored]
        return whitened(advantages) if self.whiten else advantages

    def returns(self, groups: Sequence[Group]) -> Advantages:
        return [
            self._unwhitened(episode) + episode.measured[OLD_VALUES] for group in groups for episode in group.scored
        ]

    def _unwhitened(self, episode: Episode) -> np.ndarray:
        if len(episode.turns) > 1 and (self.turn_gamma, self.turn_lam) != (None, None):
            return self._with_turn_discounts(episode)
        values = episode.measured[OLD_VALUES]
        td_errors = token_rewards(episode) - values
        td_errors[:-1] += self.gamma * values[1:]
        return to_go(td_errors, self.gamma * self.lam)

    def _with_turn_discounts(self, episode: Episode) -> np.ndarray:
        """Run GAE within each turn, from the last turn to the first, and use the turn's discounts between them."""
        turn_gamma = self.gamma if self.turn_gamma is None else self.turn_gamma
        turn_lam = self.lam if self.turn_lam is None else self.turn_lam
        values = episode.measured[OLD_VALUES].astype(float)
        advantages = token_rewards(episode) - values
        boundaries = sorted({*first_tokens(episode), len(values)}, reverse=True)
        for end, start in itertools.pairwise(boundaries):
            advantages[start : end - 1] += self.gamma * values[start + 1 : end]
            if end < len(values):
                advantages[end - 1] += turn_gamma * (values[end] + turn_lam * advantages[end])
            advantages[start:end] = to_go(advantages[start:end], self.gamma * self.lam)
        return advantages
