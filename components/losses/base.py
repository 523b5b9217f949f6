"""What a loss gets and gives.

Every tensor has one entry per trained token. There is no padding and so no mask. Losses use tensor methods and do not
import torch at the top, so that a config can be checked in an instant.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from components.errors import ConfigError
from components.models.run_context import RunContext
from components.types import Group
from components.types.needs import Declaring, Key

if TYPE_CHECKING:
    from torch import Tensor


MAX_LOG_RATIO = 20.0


@dataclass(frozen=True)
class TokenStats:
    """The tokens of a micro-batch or, where some term needs `Need.WHOLE_STEP`, of a whole optimiser step."""

    logprobs: Tensor
    """Under the current policy, with their gradient."""
    old_logprobs: Tensor
    """Under the policy as it was before this step's first update."""
    sampler_logprobs: Tensor
    advantages: Tensor
    episode: Tensor
    """Which of these episodes the token belongs to, from 0. An episode's tokens stand together, in order."""
    group: Tensor
    succeeded: Tensor
    """Whether its episode's reward was above 0.5, before any shaper."""
    success_rate: Tensor
    """In its group."""
    weights: Tensor
    """The aggregation's: the optimiser step's loss is the sum of weight times value."""
    measured: Mapping[Key, Tensor] = field(default_factory=dict)
    step: int = 1
    seed: int = 0
    """This optimiser step's own, and the same on every rank."""

    def __getitem__(self, need: Key) -> Tensor:
        """What a term has declared in `needs`, such as `tokens[Need.REFERENCE]` or `tokens[Entropy()]`."""
        if need not in self.measured:
            raise ConfigError(f"A term of the loss reads {need}, which is not computed. Add it to the class's `needs`.")
        return self.measured[need]

    @property
    def log_ratio(self) -> Tensor:
        return bounded(self.logprobs - self.old_logprobs)

    @property
    def ratio(self) -> Tensor:
        """Current over old probability."""
        return self.log_ratio.exp()

    @property
    def lengths(self) -> Tensor:
        """Of each token's episode."""
        return self.episode.bincount()[self.episode]

    def episode_sum(self, values: Tensor) -> Tensor:
        """On each token, the sum over its episode."""
        return values.new_zeros(len(values)).index_add(0, self.episode, values)[self.episode]

    def episode_mean(self, values: Tensor) -> Tensor:
        return self.episode_sum(values) / self.lengths

    def group_sum(self, values: Tensor) -> Tensor:
        """On each token, the sum over its group of each episode's mean value. It needs `Need.WHOLE_GROUPS`."""
        return values.new_zeros(int(self.group.max()) + 1).index_add(0, self.group, values / self.lengths)[self.group]

    @property
    def group_sizes(self) -> Tensor:
        return self.group_sum(self.advantages.new_ones(len(self.group))).round()


@dataclass(frozen=True)
class Term:
    values: Tensor
    """To be minimised. The algorithm's aggregation averages them."""
    metrics: Mapping[str, Tensor] = field(default_factory=dict)
    """Values per token, logged as their mean over the step."""
    weighted: Mapping[str, Tensor] = field(default_factory=dict)
    """Values per token, logged as the loss is: through the aggregation. Any `NAME/share` divides the other `NAME/…`."""


class Loss(Declaring, ABC):
    """A policy loss or a regulariser. One that gives all of an episode's tokens the same value is a loss per response.

    ```python
    class Reinforce(Loss):
        vanishes_without_advantage = True

        def __call__(self, tokens):
            return Term(-tokens.advantages * tokens.logprobs)
    ```
    """

    vanishes_without_advantage = False
    """True promises a value and gradient of 0 for an episode whose advantages are all 0, so it may be skipped."""
    vanishes_on_policy = False
    """The same promise, for a batch's first update alone."""
    metrics_vanish_too = False
    """True promises that its metrics are 0 there too, which saves a forward pass. No subclass inherits it."""
    reads_advantages = True
    reads_success_rate = False

    @property
    def corrects_for_sampler(self) -> bool:
        """Whether its ratio is to the sampler's probability, so that `algo/correction` would count twice."""
        return False

    @abstractmethod
    def __call__(self, tokens: TokenStats) -> Term: ...

    def prepare(self, groups: Sequence[Group], run_context: RunContext) -> None:
        """Once for a batch, on every rank: fill in the `Prepared` needs of its scored episodes."""

    def observe(self, metrics: Mapping[str, float]) -> None:
        """Adapt to the metrics of a step that had an update. They are the same on every rank."""


class TokenWeight(Declaring, ABC):
    """Scales the policy loss of each token. No gradient flows through a weight."""

    @abstractmethod
    def __call__(self, tokens: TokenStats) -> Tensor: ...


def bounded(log_ratio: Tensor) -> Tensor:
    """Safe to exponentiate: one wild token must not turn the whole gradient into NaN."""
    return log_ratio.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO)


def clip_metrics(tokens: TokenStats, clipped: Tensor) -> dict[str, Tensor]:
    return {"policy/clip_fraction": clipped & (tokens.advantages != 0)}
