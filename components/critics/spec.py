"""The settings of the critic, which is created only if a method needs values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.utils.bounds import Count, Positive

if TYPE_CHECKING:
    from components.models.policy import Policy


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

    @property
    def own_lr(self) -> float | None:
        """The learning rate of the layers under the head, where they are not the policy's. None is `optim.lr`."""
        return None

    @abstractmethod
    def create(self, policy: Policy, load: Callable[[str | None], Policy], outputs: int) -> Policy:
        """The model that has the value head. `load` gives the one at a path, or for None the policy's own start."""


@dataclass(frozen=True)
class ValueHead(Critic):
    """A value head on the policy, whose loss has the coefficient `share`. If `detached`, only the head learns."""

    share: Positive = 0.1
    detached: bool = False

    @property
    def weight(self) -> float:
        return self.share

    def create(self, policy: Policy, load: Callable[[str | None], Policy], outputs: int) -> Policy:
        _add_head(policy, outputs)
        if self.detached:
            policy.value_head.register_forward_pre_hook(lambda head, inputs: inputs[0].detach())
        return policy


@dataclass(frozen=True)
class OwnModel(Critic):
    """A second model with a value head, initialised from `path` or else from the policy's starting weights."""

    path: str | None = None
    lr: Positive | None = None

    @property
    def weight(self) -> float:
        return 1.0

    @property
    def own_lr(self) -> float | None:
        return self.lr

    def create(self, policy: Policy, load: Callable[[str | None], Policy], outputs: int) -> Policy:
        critic = load(self.path)
        if (head := critic.model.get_output_embeddings()).weight is not critic.model.get_input_embeddings().weight:
            head.requires_grad_(False)
        _add_head(critic, outputs)
        return critic


def _add_head(model: Policy, outputs: int) -> None:
    from components.models.heads import CriticHead

    model.add_value_head(lambda width: CriticHead(width, outputs))
