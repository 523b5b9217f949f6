"""How a step's tasks become scored episodes."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from components.engines.base import Decoding
from components.losses.base import TokenWeight
from components.seeds import derive_seed
from components.types import Episode, Group, Task


@dataclass(frozen=True)
class Order:
    """Asks for one group: an episode of `task` for each seed."""

    task: Task
    seeds: Sequence[int]
    decoding: Decoding


@dataclass(frozen=True)
class StepPlan:
    """What one step asks of its rollout strategy."""

    step: int
    prompts: int
    samples: int
    decoding: Decoding
    seed: int
    """This step's own."""
    draw: Callable[[int], list[Task]]
    """The curriculum's next tasks."""
    _slots: Iterator[int] = field(default_factory=itertools.count)

    def orders(self, count: int) -> list[Order]:
        """Orders for new tasks. Slots are numbered on through the step, so a refill gets seeds of its own."""
        return [
            Order(task, [derive_seed(self.seed, slot, index) for index in range(self.samples)], self.decoding)
            for task, slot in zip(self.draw(count) if count > 0 else [], self._slots, strict=False)
        ]


class Sampler(Protocol):
    """Shares the work out over the ranks. Every rank makes the same calls, and sees every episode."""

    def sample(self, orders: Sequence[Order]) -> list[Group]:
        """A finished, scored group per order. The methods below are its parts, for strategies that do not wait."""

    def open(self, orders: Sequence[Order]) -> list[Group]:
        """Groups whose episodes hold only their prompt."""

    def start(self, episodes: Sequence[Episode], decoding: Decoding, budget: int | None = None) -> None:
        """Begin or go on with those that are neither finished nor running, for at most `budget` more tokens."""

    def is_running(self, episode: Episode) -> bool: ...

    def advance(self) -> None:
        """Let the engine work for a moment. Episodes get their tokens when they stop running."""

    def step_aside(self) -> None:
        """Call before the update. An engine that shares the trainer's device gives back what it has so far."""

    def score(self, groups: Sequence[Group]) -> None: ...


class RolloutStrategy(ABC):
    lags = False
    """Whether tokens of earlier policies are trained on."""

    def start(self, tasks: Sequence[Task]) -> None:  # noqa: B027
        """Called once with all training tasks, before any state is loaded."""

    def correction(self) -> TokenWeight | None:
        """What `algo/correction=auto` should be under this strategy, if it calls for one."""
        return None

    @abstractmethod
    def roll_out(self, sampler: Sampler, plan: StepPlan) -> list[Group]: ...
