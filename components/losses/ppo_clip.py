"""PPO's clipped objective (Schulman et al. 2017, equation 7)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from annotated_types import Gt

from components.losses.base import Loss, Term, TokenStats, clip_metrics
from components.utils.bounds import NonNegative, Share

if TYPE_CHECKING:
    from torch import Tensor


DualClip = Annotated[float, Gt(1)] | None


@dataclass(frozen=True)
class PpoClip(Loss):
    """L = max(-A r, -A clip(r, 1 - eps_low, 1 + eps_high)), and at most -A dual_clip where A < 0."""

    eps_low: Share = 0.2
    eps_high: NonNegative = 0.2
    dual_clip: DualClip = None

    vanishes_without_advantage = True
    metrics_vanish_too = True

    def __call__(self, tokens: TokenStats) -> Term:
        return self.of_ratio(tokens, tokens.ratio)

    def of_ratio(self, tokens: TokenStats, ratio: Tensor) -> Term:
        clipped = pessimistic(ratio, tokens.advantages, 1 - self.eps_low, 1 + self.eps_high, self.dual_clip)
        return Term(-tokens.advantages * clipped, clip_metrics(tokens, clipped != ratio))


def pessimistic(ratio: Tensor, advantages: Tensor, low: Any, high: Any, dual_clip: float | None = None) -> Tensor:
    """Clip the ratio on the side that the advantage pushes it towards, which is the same as taking the larger loss."""
    floored = ratio.clamp(min=low).clamp(max=dual_clip or math.inf)
    return ratio.clamp(max=high).where(advantages > 0, floored)
