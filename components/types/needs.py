"""What a method declares that it needs. Only that is computed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from components.errors import ConfigError

if TYPE_CHECKING:
    from torch import Tensor


class Need(Enum):
    LOGPROBS = auto()
    """Of the sampled tokens, under the policy. A loss always gets them."""
    REFERENCE = auto()
    REFERENCE_MEAN = auto()
    """On each token, its episode's mean under the reference. For demonstrations it is computed once in a run."""
    START = auto()
    """Of the sampled tokens, under the model that the run started from, whatever the reference is."""
    SAMPLES = auto()
    """`Sampler.probe`. A run on given responses has no engine for that."""
    START_SAMPLES = auto()
    """`Sampler.starting`."""
    TEACHER = auto()
    VALUES = auto()
    """The critic's outputs."""
    RETURNS = auto()
    """What the critic is trained towards."""
    GREEDY = auto()
    """`Group.greedy`."""
    WHOLE_STEP = auto()
    """All of an optimiser step's tokens in one call, for statistics over them. It costs another forward pass."""
    WHOLE_GROUPS = auto()
    """That, and no group is split between optimiser steps."""
    GROUPS_TOGETHER = auto()
    """No group is split between micro-batches. It costs no other pass."""


class Statistic(ABC):
    """Something read off the policy's distribution at each sampled token. Subclasses are frozen dataclasses."""

    @abstractmethod
    def __call__(self, logprobs: Tensor, sampled: Tensor) -> Tensor:
        """From (tokens, vocabulary) and the ids (tokens), to (tokens, …). Detach it where no gradient is wanted."""


@dataclass(frozen=True)
class Old:
    """The same, as it was before the batch's first update."""

    of: Need | Statistic


@dataclass(frozen=True)
class Of:
    """A statistic of the reference's or the teacher's distribution, read anew in each micro-batch."""

    model: Need
    statistic: Statistic


@dataclass(frozen=True)
class Prepared:
    """What a loss's own `prepare` or a reward's `measure` has put into each episode's `measured`."""

    name: str


Key = Need | Statistic | Old | Of | Prepared
OLD_LOGPROBS, OLD_VALUES = Old(Need.LOGPROBS), Old(Need.VALUES)


class Declaring:
    """A method lists its needs as a class attribute, or as a property where they depend on its settings."""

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
