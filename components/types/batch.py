"""The episodes of one task, and further batches of such groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from components.types.episode import Episode
from components.types.model_names import POLICY
from components.types.task import Task
from components.types.turns import Source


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


@dataclass(frozen=True)
class AuxiliaryBatch:
    """Groups that are trained on in addition to the step's batch, by the policy or by one of `models`.

    They get the advantages and the loss of that model's algorithm. The policy's demonstrations are an exception: unless
    they come with `advantages`, they get the advantage 1 and the guidance's loss, or -log p if it has none.
    """

    groups: Sequence[Group]
    own_step: bool = True
    """Whether it gets an optimiser step of its own, after the batch's. Otherwise it joins the policy's first step."""
    model: str = POLICY
    """`policy`, or a name under `models`. Such a model always has optimiser steps of its own."""
    advantages: Sequence[Any] | None = None
    """In place of the estimator's, for each scored episode a number, or an array with one for each sampled token."""

    @property
    def is_given(self) -> bool:
        """Whether it holds only demonstrations for the policy to imitate."""
        sources = (episode.source for group in self.groups for episode in group.episodes)
        return self.model == POLICY and self.advantages is None and all(each == Source.GIVEN for each in sources)
