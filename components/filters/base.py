"""The interface of a filter, which chooses the groups that are trained on, and the batch that results."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from components.advantages.base import Advantages
from components.rollouts.base import StepPlan
from components.types import AuxiliaryBatch, Group, Task


class Round(NamedTuple):
    """How many groups one round of sampling gave, and how many of them passed all the filters."""

    sampled: int
    kept: int


@dataclass(frozen=True)
class Batch:
    """Everything that one step sampled, and what it trains on."""

    sampled: list[Group]
    """Every group, before filtering. Metrics and the curriculum read these, so that a filter cannot bias them."""
    kept: list[Group]
    """The groups that are trained on."""
    rounds: list[Round]
    replaced: Sequence[Group] = ()
    """The groups that guidance replaced by others. They are appended to `sampled` once the filters have finished."""
    auxiliary: Sequence[AuxiliaryBatch] = ()
    discarded_tokens: int = 0
    """The sum of `Rollouts.discarded_tokens` over the rounds."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """The `Rollouts.metrics` of the rounds."""

    def of_sampled(self, advantages: Advantages) -> Advantages:
        """Turn the advantages of `kept` into those of `sampled`, with 0 for each episode that was dropped."""
        import numpy as np

        kept = (episode.seed for group in self.kept for episode in group.scored)
        by_seed = dict(zip(kept, advantages, strict=True))
        return [
            by_seed[episode.seed] if episode.seed in by_seed else np.zeros(episode.length)
            for group in self.sampled
            for episode in group.scored
        ]


class Filter(ABC):
    """Chooses which of the sampled groups and episodes are trained on. A subclass implements `keep`."""

    @property
    def max_rounds(self) -> int:
        """The most rounds of sampling in a step. Above 1, the step samples again until it has kept a full batch."""
        return 1

    @property
    def min_samples(self) -> int:
        """The lowest `batch.samples` with which it keeps anything."""
        return 1

    def start(self, tasks: Sequence[Task]) -> None:  # noqa: B027
        """Receive the training tasks. It is called once, before any state is loaded."""

    def add_tasks(self, tasks: Sequence[Task]) -> None:  # noqa: B027
        """Receive tasks that were added to the run. See `Curriculum.add_tasks` for when it is called."""

    def round_size(self, rounds: Sequence[Round], prompts: int) -> int | None:
        """How many prompts the next round samples, given the rounds so far. None means a whole batch."""
        return None

    @abstractmethod
    def keep(self, groups: Sequence[Group], seed: int) -> list[Group]:
        """Return the groups to train on. To change one, make a new `Group`, since the sampled ones are still reported.

        Take any randomness from `seed`, so that a resumed run makes the same choices.
        """

    def finish(self, batch: Batch, plan: StepPlan) -> Batch:
        """Return the batch, or a changed copy. It is called once a step, after the last round."""
        return batch

    def step_metrics(self) -> Mapping[str, float]:
        """Values to log for this step. It is called once a step, after sampling."""
        return {}
