"""Statistics of the whole next-token distribution, after temperature."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.types.needs import Statistic

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Entropy(Statistic):
    """In nats. `dropped` is the share of the vocabulary, least likely first, that is left out before renormalising."""

    gradient: bool = False
    dropped: float = 0.0

    def __call__(self, logprobs: Tensor, sampled: Tensor) -> Tensor:
        logprobs = logprobs if self.gradient else logprobs.detach()
        if self.dropped:
            kept = logprobs.shape[1] - int(self.dropped * logprobs.shape[1])
            logprobs = logprobs.topk(kept, sorted=False).values.log_softmax(dim=1)
        return -(logprobs.exp() * logprobs).sum(dim=1)


@dataclass(frozen=True)
class TopLogprobs(Statistic):
    """(tokens, k), highest first, with their gradient."""

    k: int

    def __call__(self, logprobs: Tensor, sampled: Tensor) -> Tensor:
        return logprobs.topk(self.k).values


@dataclass(frozen=True)
class MeanLogprob(Statistic):
    def __call__(self, logprobs: Tensor, sampled: Tensor) -> Tensor:
        return logprobs.detach().mean(dim=1)


@dataclass(frozen=True)
class ProxyLogprob(Statistic):
    """Of the sampled token, once all below `floor` times the top probability are removed. -inf if it is one of them."""

    floor: float

    def __call__(self, logprobs: Tensor, sampled: Tensor) -> Tensor:
        logprobs = logprobs.detach()
        kept = logprobs.masked_fill(logprobs < logprobs.amax(dim=1, keepdim=True) + math.log(self.floor), -math.inf)
        return kept.gather(1, sampled[:, None])[:, 0] - kept.logsumexp(dim=1)


@dataclass(frozen=True)
class AllLogprobs(Statistic):
    """(tokens, vocabulary), with their gradient."""

    def __call__(self, logprobs: Tensor, sampled: Tensor) -> Tensor:
        return logprobs
