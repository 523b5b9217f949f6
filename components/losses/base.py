"""The interfaces of a loss and a token weight, and the records that they receive and return.

Every tensor has the shape (tokens,), with one entry per trained token, so there is no padding and no mask. Losses use
tensor methods and do not import torch at the top, so that a config can be checked quickly.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from components.errors import ConfigError
from components.models.run_context import RunContext
from components.types import Group
from components.types.needs import Declaring, Key

if TYPE_CHECKING:
    from torch import Tensor

    from components.models.policy import Policy


MAX_LOG_RATIO = 20.0


@dataclass(frozen=True)
class TokenStats:
    """The tokens of a micro-batch or, if some term needs `Need.WHOLE_STEP`, of a whole optimiser step."""

    logprobs: Tensor
    """The current policy's log-probabilities, with their gradient."""
    old_logprobs: Tensor
    """The policy's log-probabilities before this step's first update."""
    sampler_logprobs: Tensor
    """The log-probabilities that the engine reported when it sampled the tokens."""
    advantages: Tensor
    episode: Tensor
    """The index, from 0, of the token's episode. An episode's tokens are contiguous and in order."""
    group: Tensor
    """The index of the token's group."""
    succeeded: Tensor
    """True where the reward of the token's episode was above 0.5, before any shaper."""
    success_rate: Tensor
    """The fraction of episodes in the token's group that succeeded."""
    weights: Tensor
    """The aggregation's weights. The optimiser step's loss is the sum of weight × value over its tokens."""
    measured: Mapping[Key, Tensor] = field(default_factory=dict)
    step: int = 1
    seed: int = 0
    """A seed that differs between optimiser steps, and is the same on every rank."""

    def __getitem__(self, need: Key) -> Tensor:
        """Look up something that a term lists in `needs`, such as `tokens[Need.REFERENCE]` or `tokens[Entropy()]`."""
        if need not in self.measured:
            raise ConfigError(f"A term of the loss reads {need}, which is not computed. Add it to the class's `needs`.")
        return self.measured[need]

    @property
    def log_ratio(self) -> Tensor:
        return bounded(self.logprobs - self.old_logprobs)

    @property
    def ratio(self) -> Tensor:
        """The importance ratio: the current probability divided by the old one."""
        return self.log_ratio.exp()

    @property
    def lengths(self) -> Tensor:
        """On each token, the number of trained tokens of its episode."""
        return self.episode.bincount()[self.episode]

    def episode_sum(self, values: Tensor) -> Tensor:
        """On each token, the sum over its episode."""
        return values.new_zeros(len(values)).index_add(0, self.episode, values)[self.episode]

    def episode_mean(self, values: Tensor) -> Tensor:
        """On each token, the mean over its episode."""
        return self.episode_sum(values) / self.lengths

    def group_sum(self, values: Tensor) -> Tensor:
        """On each token, the sum over its group of each episode's mean value. It needs `Need.WHOLE_GROUPS`."""
        return values.new_zeros(int(self.group.max()) + 1).index_add(0, self.group, values / self.lengths)[self.group]

    @property
    def group_sizes(self) -> Tensor:
        """On each token, the number of episodes in its group."""
        return self.group_sum(self.advantages.new_ones(len(self.group))).round()


@dataclass(frozen=True)
class Term:
    """What a loss returns."""

    values: Tensor
    """The loss of each token. The algorithm's aggregation averages them."""
    metrics: Mapping[str, Tensor] = field(default_factory=dict)
    """Values per token, logged as their mean over the step."""
    weighted: Mapping[str, Tensor] = field(default_factory=dict)
    """Values per token that are averaged with the loss's weights. If there is a `NAME/share`, it divides `NAME/…`."""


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
    """The same promise, but only for a batch's first update."""
    metrics_vanish_too = False
    """True promises that such an episode's metrics are 0 too, which saves a forward pass. It is not inherited."""
    replaces_prompts = False
    """Whether it sets `Episode.teacher_prompt`."""
    reads_solutions = False
    """Whether it needs a solution or an answer in the task of every episode that it trains on."""
    reads_advantages = True
    """Whether it uses `tokens.advantages`."""
    reads_success_rate = False
    """Whether it compares the successes within a group, and so needs several samples per prompt."""

    @property
    def corrects_for_sampler(self) -> bool:
        """Whether its ratio is to the sampler's probability, so that `algo/correction` would count twice."""
        return False

    @abstractmethod
    def __call__(self, tokens: TokenStats) -> Term:
        """Compute the loss of each token. It runs on the trainer's ranks."""

    def add_head(self, policy: Policy, seed: int) -> bool:
        """A loss that trains a reward model gives the policy its scoring head here, and returns True."""
        return False

    def exported(self) -> dict[str, Any] | None:
        """For such a loss, how its head becomes that of a sequence classifier."""
        return None

    def prepare(self, groups: Sequence[Group], run_context: RunContext) -> None:
        """Store the `Prepared` needs in the scored episodes' `measured`. It runs in the controller, once per batch."""

    def observe(self, metrics: Mapping[str, float]) -> None:
        """Adapt to the metrics of a step that had an update. Every rank's copy of the loss gets the same metrics."""


class TokenWeight(Declaring, ABC):
    """Scales the policy loss of each token. No gradient flows through a weight."""

    @abstractmethod
    def __call__(self, tokens: TokenStats) -> Tensor:
        """Compute the weight of each token. It runs on the trainer's ranks."""


def bounded(log_ratio: Tensor) -> Tensor:
    """Clamp a log-ratio so that it is safe to exponentiate. Otherwise one outlier could make the gradient NaN."""
    return log_ratio.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO)


def clip_metrics(tokens: TokenStats, clipped: Tensor) -> dict[str, Tensor]:
    """The metric for the fraction of clipped tokens. A token whose advantage is 0 never counts as clipped."""
    return {"policy/clip_fraction": clipped & (tokens.advantages != 0)}
