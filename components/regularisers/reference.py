"""The policy that a KL term holds the trained one near."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from components.models.policy import Policy, Scoring


class Reference(ABC):
    @abstractmethod
    def create(self, start: Policy) -> Scoring:
        """Called with the starting policy, before a checkpoint is loaded into it, and only if a term needs it."""


class Frozen(Reference):
    def create(self, start: Policy) -> Scoring:
        return start.frozen()
