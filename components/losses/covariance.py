"""Clip-Cov and KL-Cov (Cui et al. 2025): restrain the few tokens that make entropy collapse."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.errors import ConfigError
from components.losses.base import Loss, Term, TokenStats
from components.losses.ppo_clip import PpoClip
from components.types.needs import Need
from components.utils.bounds import NonNegative, Portion, Share

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class ClipCov(PpoClip):
    """PPO's clip, but L = 0 on a random few of the unclipped tokens with low < (A - mean A)(lp - mean lp) < high.

    Their number is that `share` of the optimiser step's tokens, and at least one.
    """

    eps_low: Share = 1.0
    eps_high: NonNegative = 1.0
    share: Portion = 2e-4
    low: float = 1.0
    high: float = 5.0

    needs = (Need.WHOLE_STEP,)

    def __post_init__(self) -> None:
        if self.low >= self.high:
            raise ConfigError(f"algo.loss.low={self.low:g} has to be below algo.loss.high={self.high:g}.")

    def __call__(self, tokens: TokenStats) -> Term:
        import torch

        term, covariance = self.of_ratio(tokens, tokens.ratio), _covariance(tokens)
        eligible = (self.low < covariance) & (covariance < self.high) & ~term.metrics["policy/clip_fraction"]
        noise = torch.rand(len(eligible), generator=torch.Generator().manual_seed(tokens.seed)).to(eligible.device)
        chosen = _highest(noise.where(eligible, -1.0), self.share) & eligible
        return Term(term.values * ~chosen, {**term.metrics, "policy/restrained": chosen})


@dataclass(frozen=True)
class KlCov(Loss):
    """L = -A r, plus beta |lp - old| on the tokens with the highest covariance (A - mean A)(lp - mean lp).

    Their number is that `share` of the optimiser step's tokens, and at least one.
    """

    share: Portion = 2e-3
    beta: NonNegative = 1.0

    needs = (Need.WHOLE_STEP,)

    def __call__(self, tokens: TokenStats) -> Term:
        chosen = _highest(_covariance(tokens), self.share)
        values = -tokens.advantages * tokens.ratio + self.beta * tokens.log_ratio.abs() * chosen
        return Term(values, {"policy/restrained": chosen})


def _covariance(tokens: TokenStats) -> Tensor:
    logprobs = tokens.logprobs.detach()
    return (tokens.advantages - tokens.advantages.mean()) * (logprobs - logprobs.mean())


def _highest(values: Tensor, share: float) -> Tensor:
    """A mask that is True at that share of the values, the highest, and at one or more."""
    return values.argsort(descending=True, stable=True).argsort() < max(1, int(share * len(values)))
