"""Group sequence policy optimisation (Zheng et al. 2025), in the form that allows an advantage per token."""

from dataclasses import dataclass

from components.losses.base import Term, TokenStats
from components.losses.ppo_clip import PpoClip
from components.utils.bounds import NonNegative, Share


@dataclass(frozen=True)
class Gspo(PpoClip):
    """PPO's clip on s = exp(the response's mean of lp - old) in place of r."""

    eps_low: Share = 3e-4
    eps_high: NonNegative = 4e-4

    metrics_vanish_too = True

    def __call__(self, tokens: TokenStats) -> Term:
        sequence = tokens.episode_mean(tokens.log_ratio).detach()
        return self.of_ratio(tokens, (sequence + (tokens.logprobs - tokens.logprobs.detach())).exp())
