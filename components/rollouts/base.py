"""How a step's tasks become scored episodes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from components.engines.base import Decoding
from components.types import Group, Task


@dataclass(frozen=True)
class Order:
    """Asks for one group: an episode of `task` for each seed."""

    task: Task
    seeds: Sequence[int]
    decoding: Decoding


class Sampler(Protocol):
    def sample(self, orders: Sequence[Order]) -> list[Group]:
        """A scored group per order. The work is shared out over the ranks, and each gets all of the result."""


class RolloutStrategy(ABC):
    @abstractmethod
    def roll_out(
        self, sampler: Sampler, tasks: Sequence[Task], samples: int, decoding: Decoding, seed: int
    ) -> list[Group]:
        """`seed` belongs to this call alone. Derive each episode's seed from it."""
