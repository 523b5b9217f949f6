"""The quantities that a method can list in its `needs`. A run computes only those that some method lists."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, ClassVar

from components.errors import ConfigError

if TYPE_CHECKING:
    from torch import Tensor


class Need(Enum):
    """A value for each sampled token, or a service, that a method can ask for."""

    LOGPROBS = auto()
    """The policy's log-probabilities of the sampled tokens. A loss always gets them."""
    REFERENCE = auto()
    """The reference model's log-probabilities of the sampled tokens."""
    REFERENCE_MEAN = auto()
    """On each token, the mean of those over its episode. For demonstrations it is computed once in a run."""
    START = auto()
    """The log-probabilities under the model that the run started from, even if the reference is another."""
    SAMPLES = auto()
    """The method calls `Sampler.probe`. A run on given responses has no engine for that."""
    START_SAMPLES = auto()
    """The method samples from the starting model, through `Sampler.starting`."""
    TEACHER = auto()
    """The teacher model's log-probabilities of the sampled tokens."""
    VALUES = auto()
    """The outputs of the critic's head, of shape (tokens, outputs)."""
    RETURNS = auto()
    """The targets that the critic is trained towards."""
    GREEDY = auto()
    """A greedy response to each task, in `Group.greedy`."""
    WHOLE_STEP = auto()
    """All of an optimiser step's tokens in one call, for statistics over them. It costs another forward pass."""
    WHOLE_GROUPS = auto()
    """The same as `WHOLE_STEP`, and in addition no group is split between optimiser steps."""
    GROUPS_TOGETHER = auto()
    """No group is split between micro-batches. It costs no additional forward pass."""


class Statistic(ABC):
    """A function of the next-token distribution at each sampled token. Subclasses are frozen dataclasses."""

    @abstractmethod
    def __call__(self, logprobs: Tensor, sampled: Tensor) -> Tensor:
        """Map `logprobs` (tokens, vocabulary) and the ids `sampled` (tokens,) to a tensor of shape (tokens, …).

        It runs on the trainer's ranks. Detach the result if it should have no gradient.
        """


@dataclass(frozen=True)
class HiddenStates:
    """The last layer's states, after its norm, from which an episode's or a group's tokens were predicted."""

    states: Tensor
    """(tokens, width) in float32, one episode after another."""
    sampled: Tensor
    """(tokens,): the ids."""
    lengths: Sequence[int]
    succeeded: Sequence[bool]
    """Like `lengths`, for each episode."""
    logits: Callable[[slice], Tensor]
    """Gives (tokens, vocabulary) for a slice of the tokens, before any temperature."""


class HiddenStatistic(ABC):
    """A function of hidden states, which runs on the rank that has them. Subclasses are frozen dataclasses."""

    of_groups: ClassVar[bool] = False
    """Whether it is given a whole group at a time, and not one episode."""
    per_episode: ClassVar[bool] = False
    """Whether it returns a row for each episode, and not for each token. A loss cannot read such a statistic."""

    @abstractmethod
    def __call__(self, hidden: HiddenStates) -> Tensor:
        """Return a tensor of shape (tokens, …) or (episodes, …). Detach it if it should have no gradient."""


@dataclass(frozen=True)
class Old:
    """A need or a statistic as it was before the batch's first update."""

    of: Need | Statistic | HiddenStatistic


@dataclass(frozen=True)
class Of:
    """An output of the reference or the teacher, such as a statistic. It is computed again for each micro-batch."""

    model: Need
    statistic: Statistic | HiddenStatistic | Need
    hinted: bool = False
    """Whether that model reads `Episode.teacher_prompt` in place of the episode's own prompt."""


@dataclass(frozen=True)
class Prepared:
    """The key of an array that a method, such as a loss in its `prepare`, stores in `Episode.measured` itself."""

    name: str


Key = Need | Statistic | HiddenStatistic | Old | Of | Prepared
OLD_LOGPROBS, OLD_VALUES = Old(Need.LOGPROBS), Old(Need.VALUES)


class Declaring:
    """The base class of methods with `needs`: a class attribute, or a property if they depend on the settings."""

    @property
    def needs(self) -> Collection[Key]:
        return ()

    def check_needs(self) -> None:
        needs: object = self.needs
        if not (isinstance(needs, Collection) and all(isinstance(need, Key) for need in needs)):
            raise ConfigError(
                f"{type(self).__name__}.needs is {needs!r}. Write a tuple of needs, as in (Need.REFERENCE,) or "
                "(Entropy(),)."
            )
