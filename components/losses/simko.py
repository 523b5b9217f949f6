"""SimKO (Peng et al. 2025), which smooths successes over the top-k tokens, and penalises a failure's top-1 more."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.losses.base import Term, TokenStats
from components.losses.ppo_clip import PpoClip
from components.types.needs import Key
from components.utils.bounds import Positive, PositiveInt, Share
from components.utils.vocabulary import Entropy, TopLogprobs

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class SimKo(PpoClip):
    """PPO's clip, changed where the entropy is above that quantile of the response's.

    For a success, r becomes (1 - smoothing) r + smoothing × the mean of sg(r / r_k) r_k over the top k tokens. Where
    A < 0 and the token is the likeliest, L is multiplied by top_penalty.
    """

    smoothing: Share = 0.01
    k: PositiveInt = 3
    quantile: Share = 0.8
    top_penalty: Positive = 1.1

    metrics_vanish_too = True

    @property
    def needs(self) -> Collection[Key]:
        return (Entropy(), TopLogprobs(self.k))

    def __call__(self, tokens: TokenStats) -> Term:
        entropy, top, ratio = tokens[Entropy()], tokens[TopLogprobs(self.k)], tokens.ratio
        uncertain = entropy > self._thresholds(tokens, entropy)
        spread = ratio.detach() * (top - top.detach()).exp().mean(dim=1)
        term = self.of_ratio(tokens, ratio.lerp(spread, self.smoothing).where(uncertain & tokens.succeeded, ratio))
        penalised = uncertain & (tokens.advantages < 0) & (tokens.logprobs >= top[:, 0])
        return Term((self.top_penalty * term.values).where(penalised, term.values), term.metrics)

    def _thresholds(self, tokens: TokenStats, entropy: Tensor) -> Tensor:
        import torch

        responses = entropy.split(tokens.episode.bincount().tolist())
        return torch.stack([response.quantile(self.quantile) for response in responses])[tokens.episode]
