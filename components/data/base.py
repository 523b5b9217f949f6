"""Where tasks come from."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from components.types import Task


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

    @functools.cached_property
    def has_images(self) -> bool:
        return any(task.images for split in (self.train, self.validation, self.test) for task in split)


class DataSource(ABC):
    """A cheap description of a data set: the constructor checks its arguments, and only `load` reads.

    The splits do not depend on the run's seed, so runs that are compared are evaluated on the same tasks.
    """

    templated = False
    """Whether all prompts share most of their words by design, so that overlap between splits says nothing."""

    @property
    def has_one_file(self) -> bool:
        """Whether it is the user's file at `path`, with no file of test tasks beside it."""
        return False

    @abstractmethod
    def load(self) -> Splits: ...

    def skips_bad_row(self, task: Task) -> bool:
        """Whether the user has asked to leave this task out if a reward, a method or an environment refuses it."""
        return False

    def describe(self) -> str:
        """A few words for the start-up summary."""
        return type(self).__name__


def made_up_pair(right: str, wrong: str) -> dict[str, str | float]:
    """The columns with which a generated task also serves preference training."""
    return {"chosen": right, "rejected": wrong, "score_chosen": 10.0, "score_rejected": 1.0}
