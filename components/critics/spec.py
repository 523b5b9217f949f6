"""The settings of the critic, which is created only if a method needs values."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from components.utils.bounds import Count, Positive


@dataclass(frozen=True)
class Critic(ABC):
    """A linear head that starts at 0, on a normalised hidden state. For `warmup` steps only the critic is trained."""

    warmup: Count = 0
    head_lr: Positive | None = None
    """The head's learning rate. None means 0.3 / the hidden size, so that a step moves a value by at most 0.3."""

    @property
    @abstractmethod
    def weight(self) -> float:
        """The coefficient of the value loss in the total loss."""


@dataclass(frozen=True)
class ValueHead(Critic):
    """A value head on the policy, whose loss has the coefficient `share`. If `detached`, only the head learns."""

    share: Positive = 0.1
    detached: bool = False

    @property
    def weight(self) -> float:
        return self.share


@dataclass(frozen=True)
class OwnModel(Critic):
    """A second model with a value head, initialised from `path` or else from the policy's starting weights."""

    path: str | None = None
    lr: Positive | None = None

    @property
    def weight(self) -> float:
        return 1.0
