"""What a loss gets and gives.

Every tensor has one entry per trained token of a micro-batch. There is no padding and so no mask. Losses use tensor
methods and do not import torch at the top, so that a config can be checked in an instant.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

MAX_LOG_RATIO = 20.0


@dataclass(frozen=True)
class TokenStats:
    logprobs: Tensor
    """Under the current policy. The only field with a gradient."""
    old_logprobs: Tensor
    """Under the policy as it was before this step's first update."""
    sampler_logprobs: Tensor
    advantages: Tensor
    episode: Tensor
    """Which of the micro-batch's episodes the token belongs to, from 0. An episode is never split."""
    reference_logprobs: Tensor | None = None
    """Given only where some term has `needs_reference`."""

    @property
    def ratio(self) -> Tensor:
        """Current over old probability."""
        return bounded(self.logprobs - self.old_logprobs).exp()


@dataclass(frozen=True)
class Term:
    values: Tensor
    """To be minimised. The algorithm's aggregation averages them."""
    metrics: Mapping[str, Tensor] = field(default_factory=dict)
    """Values per token, logged as their mean over the step. Tokens that were skipped count as 0."""


class Loss(ABC):
    """A policy loss or a regulariser.

    ```python
    class Reinforce(Loss):
        vanishes_without_advantage = True

        def __call__(self, tokens):
            return Term(-tokens.advantages * tokens.logprobs)
    ```
    """

    vanishes_without_advantage = False
    """True promises a value and gradient of 0 for an episode whose advantages are all 0, so it may be skipped."""
    needs_reference = False

    @abstractmethod
    def __call__(self, tokens: TokenStats) -> Term: ...


class TokenWeight(ABC):
    """Scales the policy loss of each token. No gradient flows through a weight."""

    @abstractmethod
    def __call__(self, tokens: TokenStats) -> Tensor: ...


def bounded(log_ratio: Tensor) -> Tensor:
    """Safe to exponentiate: one wild token must not turn the whole gradient into NaN."""
    return log_ratio.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO)
