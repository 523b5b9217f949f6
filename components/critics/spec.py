"""Where values come from. A critic is made only if the advantage needs one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from components.utils.bounds import Count, Positive


@dataclass(frozen=True)
class Critic(ABC):
    """A linear head that starts at 0, on a normalised hidden state. For `warmup` steps only the critic is trained."""

    warmup: Count = 0
    head_lr: Positive | None = None
    """None is 0.3 over the model's width, so that a step moves a value by 0.3 at most."""

    @property
    @abstractmethod
    def weight(self) -> float:
        """Of the value loss, beside the policy's."""


@dataclass(frozen=True)
class ValueHead(Critic):
    """A value head on the policy, whose layers get that share of the value loss's gradient, or none if detached."""

    share: Positive = 0.1
    detached: bool = False

    @property
    def weight(self) -> float:
        return self.share


@dataclass(frozen=True)
class OwnModel(Critic):
    """A second model with a value head, started from path or else from the policy's own start."""

    path: str | None = None
    lr: Positive | None = None

    @property
    def weight(self) -> float:
        return 1.0
