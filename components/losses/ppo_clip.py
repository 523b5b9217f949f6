"""PPO's clipped objective (Schulman et al. 2017, equation 7)."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt

from components.bounds import NonNegative, Share
from components.losses.base import Loss, Term, TokenStats


@dataclass(frozen=True)
class PpoClip(Loss):
    """L = max(-A r, -A clip(r, 1 - eps_low, 1 + eps_high)), and at most -A dual_clip where A < 0."""

    eps_low: Share = 0.2
    eps_high: NonNegative = 0.2
    dual_clip: Annotated[float, Gt(1)] | None = None

    vanishes_without_advantage = True

    def __call__(self, tokens: TokenStats) -> Term:
        ratio, advantages = tokens.ratio, tokens.advantages
        # Taking the larger loss bounds the ratio on one side only: the side that the advantage pushes it towards.
        capped = ratio.clamp(max=1 + self.eps_high)
        floored = ratio.clamp(min=1 - self.eps_low, max=self.dual_clip)
        clipped = capped.where(advantages > 0, floored)
        return Term(-advantages * clipped, {"policy/clip_fraction": (clipped != ratio) & (advantages != 0)})
