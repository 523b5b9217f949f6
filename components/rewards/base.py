"""The interface of a reward, which scores episodes."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from components.types import Episode, Group, Score, Task

if TYPE_CHECKING:
    from components.models.run_context import RunContext


class Reward(ABC):
    """Scores episodes, a whole batch in one call. The constructor is cheap: workers and models start on first use.

    ```python
    class Brevity(Reward):
        def score(self, episodes):
            return [Score(1 / (1 + len(episode.response))) for episode in episodes]
    ```
    """

    scores_steps = False
    """Whether it fills in `Score.steps`."""
    reads_policy = False
    """Whether it needs `measure`."""
    verifies = False
    """Whether it checks answers by rule. A run starts only if the reference then earns more than no answer."""
    min_samples = 1
    """The smallest group that it can score. It is above 1 where a group's episodes are compared with each other."""
    uses_rank_resources = False
    """Whether its work is a local model or the sandbox, so that the controller may hand it out to the ranks.

    Each rank then builds the reward from the config and scores whole groups, whose tasks have no `row`.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A user's subclass of a built-in reward may keep state or read the row, so it stays in the controller.
        if not is_built_in(cls) and "uses_rank_resources" not in vars(cls):
            cls.uses_rank_resources = False

    @abstractmethod
    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        """One score per episode, in order. The episodes of a group stand side by side."""

    def measure(self, groups: Sequence[Group], run_context: RunContext) -> None:  # noqa: B027
        """Before `score`, with every group: put what the policy has to say into `measured`."""

    def check(self, tasks: Sequence[Task]) -> None:  # noqa: B027
        """Raise `DataError` for tasks that this reward cannot score. Called once, when the data loads."""

    def reference(self, task: Task) -> str | None:
        """A response that deserves the full reward, if one is known."""
        return task.solution or task.answer

    def verifying_parts(self, tasks: Sequence[Task]) -> Iterator[tuple[Reward, Sequence[Task]]]:
        """Each reward within this one that `verifies`, with those of the tasks that it scores."""
        if self.verifies:
            yield self, tasks

    def summary_line(self) -> str | None:
        """A few words for the start-up summary, where the name of the config's choice does not say what is scored."""
        return None

    def close(self) -> None:  # noqa: B027
        """Stop whatever was started."""


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("components.rewards.")


def by_group(episodes: Sequence[Episode]) -> Iterator[list[Episode]]:
    return (list(run) for _, run in itertools.groupby(episodes, key=lambda episode: (episode.task.id, episode.group)))
