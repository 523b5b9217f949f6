"""StableReinforce's pre-clip (Zhang et al. 2025)."""

import math
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt

from components.losses.base import Term, TokenStats
from components.losses.ppo_clip import PpoClip


@dataclass(frozen=True)
class PreClip(PpoClip):
    """PPO's clip, after r has been clamped between 1 / max_ratio and max_ratio."""

    max_ratio: Annotated[float, Gt(1)] = 1000.0

    metrics_vanish_too = True

    def __call__(self, tokens: TokenStats) -> Term:
        limit = math.log(self.max_ratio)
        return self.of_ratio(tokens, tokens.log_ratio.clamp(-limit, limit).exp())
