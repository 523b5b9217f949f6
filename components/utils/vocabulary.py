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
    """The entropy in nats. `dropped` is the least likely fraction of the vocabulary, which is left out first."""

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
    """The k highest log-probabilities, in falling order and with their gradient. The shape is (tokens, k)."""

    k: int

    def __call__(self, logprobs: Tensor, sampled: Tensor) -> Tensor:
        return logprobs.topk(self.k).values


@dataclass(frozen=True)
class MeanLogprob(Statistic):
    """The mean log-probability over the vocabulary, without a gradient."""

    def __call__(self, logprobs: Tensor, sampled: Tensor) -> Tensor:
        return logprobs.detach().mean(dim=1)


@dataclass(frozen=True)
class ProxyLogprob(Statistic):
    """The sampled token's log-probability after min-p filtering with p = `floor`, or -inf if that removes it."""

    floor: float

    def __call__(self, logprobs: Tensor, sampled: Tensor) -> Tensor:
        logprobs = logprobs.detach()
        kept = logprobs.masked_fill(logprobs < logprobs.amax(dim=1, keepdim=True) + math.log(self.floor), -math.inf)
        return kept.gather(1, sampled[:, None])[:, 0] - kept.logsumexp(dim=1)


@dataclass(frozen=True)
class AllLogprobs(Statistic):
    """All log-probabilities, with their gradient. The shape is (tokens, vocabulary)."""

    def __call__(self, logprobs: Tensor, sampled: Tensor) -> Tensor:
        return logprobs
