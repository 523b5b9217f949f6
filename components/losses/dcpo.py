"""DCPO's dynamic clipping (Yang et al. 2025): a less likely token may move further."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt

from components.losses.base import Loss, Term, TokenStats, bounded, clip_metrics
from components.losses.ppo_clip import pessimistic
from components.utils.bounds import NonNegative


@dataclass(frozen=True)
class DynamicClip(Loss):
    """PPO's clip between (1 + √max(1 - 4 eps_low / q, 0)) / 2 and (1 + √(1 + 4 eps_high / q)) / 2.

    q is the old probability. No ratio counts as more than cap.
    """

    eps_low: NonNegative = 0.16
    eps_high: NonNegative = 0.2
    cap: Annotated[float, Gt(1)] = 10.0

    vanishes_without_advantage = True
    metrics_vanish_too = True

    def __call__(self, tokens: TokenStats) -> Term:
        rarity = bounded(-tokens.old_logprobs).exp()
        low = (1 + (1 - 4 * self.eps_low * rarity).clamp(min=0).sqrt()) / 2
        high = ((1 + (1 + 4 * self.eps_high * rarity).sqrt()) / 2).clamp(max=self.cap)
        clipped = pessimistic(tokens.ratio, tokens.advantages, low, high, self.cap)
        return Term(-tokens.advantages * clipped, clip_metrics(tokens, clipped != tokens.ratio))
