"""Where tasks come from."""

import functools
import heapq
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from components.types import Task
from components.utils.seeds import derive_seed


@dataclass(frozen=True)
class Splits:
    """The training, validation and test tasks.

    No prompt is in two splits. Training evaluates on `validation`, and `test` is for the final figure.
    """

    train: Sequence[Task]
    validation: Sequence[Task]
    test: Sequence[Task]
    notes: Sequence[str] = field(default_factory=list)
    """What the user should know about how the data was read, a sentence each."""
    sets: Mapping[str, Sequence[Task]] = field(default_factory=dict)
    """The run's further evaluation sets, by name. A data source leaves this empty."""

    @functools.cached_property
    def has_images(self) -> bool:
        return any(
            task.images for split in (self.train, self.validation, self.test, *self.sets.values()) for task in split
        )


class DataSource(ABC):
    """A cheap description of a data set: the constructor checks its arguments, and only `load` reads.

    The splits do not depend on the run's seed, so runs that are compared are evaluated on the same tasks.
    """

    templated = False
    """Whether all prompts share most of their words by design, so that overlap between splits says nothing."""
    _training_limit: int | None = None

    @property
    def has_one_file(self) -> bool:
        """Whether it is the user's file at `path`, with no file of test tasks beside it."""
        return False

    @abstractmethod
    def load(self) -> Splits: ...

    def limit_training(self, limit: int | None) -> None:
        object.__setattr__(self, "_training_limit", limit)  # A subclass may be frozen.

    def load_limited(self) -> Splits:
        """`load`, with at most `data.limit` training tasks. Those of a lower limit are among those of a higher one."""
        splits, limit = self.load(), self._training_limit
        if limit is None or limit >= len(splits.train):
            return splits
        # Not the first rows, since files are often sorted by topic or difficulty.
        order = heapq.nsmallest(limit, range(len(splits.train)), key=lambda row: derive_seed(0, splits.train[row].id))
        note = f"data.limit keeps {limit:,} of {len(splits.train):,} training tasks."
        return replace(splits, train=[splits.train[row] for row in sorted(order)], notes=[*splits.notes, note])

    def skips_bad_row(self, task: Task) -> bool:
        """Whether the user has asked to leave this task out if a reward, a method or an environment refuses it."""
        return False

    def describe(self) -> str:
        """A few words for the start-up summary."""
        return type(self).__name__


def made_up_pair(right: str, wrong: str) -> dict[str, str | float]:
    """The columns with which a generated task also serves preference training."""
    return {"chosen": right, "rejected": wrong, "score_chosen": 10.0, "score_rejected": 1.0}
