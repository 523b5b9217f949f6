"""The episodes of one task. A batch is a list of such groups."""

from dataclasses import dataclass
from statistics import fmean

from components.types.episode import Episode
from components.types.task import Task


@dataclass(slots=True)
class Group:
    """The episodes of one task, of any number. A task that is drawn twice makes two groups."""

    task: Task
    episodes: list[Episode]
    greedy: Episode | None = None
    """The scored response at temperature 0, where the algorithm needs one. It is never trained."""

    @property
    def scored(self) -> list[Episode]:
        return [episode for episode in self.episodes if episode.score.reward is not None]

    @property
    def rewards(self) -> list[float]:
        """The rewards of `scored`."""
        return [episode.score.reward for episode in self.episodes if episode.score.reward is not None]

    @property
    def successes(self) -> list[bool]:
        """Whether each episode of `scored` has succeeded."""
        return [episode.score.succeeded for episode in self.scored]

    @property
    def pass_rate(self) -> float | None:
        """The fraction of `scored` that is solved, or None if no episode was scored."""
        return fmean(episode.score.solved for episode in scored) if (scored := self.scored) else None

    @property
    def attempts(self) -> list[bool]:
        """Whether each scored episode that had no help is solved. This is what says how hard a task is."""
        return [episode.score.solved for episode in self.scored if not episode.aided]
