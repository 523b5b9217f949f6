"""What an episode is worth."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from components.types import Episode, Score, Task


class Reward(ABC):
    """Scores episodes, a whole batch in one call. The constructor is cheap: workers and models start on first use.

    ```python
    class Brevity(Reward):
        def score(self, episodes):
            return [Score(1 / (1 + len(episode.response))) for episode in episodes]
    ```
    """

    @abstractmethod
    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        """One score per episode, in order. The episodes of a group stand side by side."""

    def check(self, tasks: Sequence[Task]) -> None:  # noqa: B027
        """Raise `DataError` for tasks that this reward cannot score. Called once, when the data loads."""

    def close(self) -> None:  # noqa: B027
        """Stop whatever was started."""
