"""Short right and long wrong responses first (after RoRecomp, Li et al. 2025)."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from components.filters.base import Batch, Filter
from components.rollouts.base import StepPlan
from components.types import AuxiliaryBatch, Episode, Group, Source, Task
from components.utils.bounds import Portion, Share
from components.utils.curves import half_cosine
from components.utils.seeds import derive_seed

_BATCHES_HELD = 2

Waiting = tuple[str, list[dict[str, Any]]]
"""A task's id, and those of its episodes that wait in the buffer, in the form that a checkpoint keeps."""


class Recompose(Filter):
    """Keeps the shortest `share` of each group's correct responses, and the longest `share` of its wrong ones.

    The rest go into a replay buffer. When that holds a batch, its oldest responses get an update of their own with the
    probability max(floor, (1 + cos(π progress)) / 2).
    """

    def __init__(self, share: Portion = 0.8, floor: Share = 0.2) -> None:
        self.share, self.floor = share, floor
        self._tasks: dict[str, Task] = {}
        self._waiting: list[Waiting] = []

    def start(self, tasks: Sequence[Task]) -> None:
        self._tasks = {task.id: task for task in tasks}

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        self._tasks |= {task.id: task for task in tasks}

    def keep(self, groups: Sequence[Group], seed: int) -> list[Group]:
        return list(groups)

    def finish(self, batch: Batch, plan: StepPlan) -> Batch:
        size = plan.prompts * plan.samples
        chance = max(self.floor, half_cosine(plan.progress))
        if size and self._count() >= size and random.Random(derive_seed(plan.seed, "recompose")).random() < chance:
            batch = replace(batch, auxiliary=[*batch.auxiliary, AuxiliaryBatch(self._replay(size))])
        kept = []
        for group in batch.kept:
            first, rest = self._split(group)
            kept.append(replace(group, episodes=first))
            if rest:
                self._waiting.append((group.task.id, [episode.to_plain() for episode in rest]))
        if size:
            self._take_oldest(self._count() - _BATCHES_HELD * size)  # The buffer is bounded, so these are dropped.
        return replace(batch, kept=kept)

    def _split(self, group: Group) -> tuple[list[Episode], list[Episode]]:
        """Divide the group's episodes into those that are trained on now and those that go into the buffer."""
        chosen = set()
        for solved in (True, False):
            own = [episode for episode in group.scored if episode.score.solved == solved]
            own.sort(key=lambda episode: episode.length, reverse=not solved)
            chosen |= {id(episode) for episode in own[: max(1, round(self.share * len(own)))]}
        first = [episode for episode in group.scored if id(episode) in chosen]
        return first, [episode for episode in group.scored if id(episode) not in chosen]

    def _count(self) -> int:
        return sum(len(episodes) for _, episodes in self._waiting)

    def _take_oldest(self, episodes: int) -> list[Waiting]:
        """Remove the oldest groups from the buffer until at least that many episodes are gone, and return them."""
        groups = 0
        while episodes > 0:
            episodes -= len(self._waiting[groups][1])
            groups += 1
        taken, self._waiting = self._waiting[:groups], self._waiting[groups:]
        return taken

    def _replay(self, size: int) -> list[Group]:
        """Take a batch out of the buffer. An earlier policy sampled it, so its ratios are taken to the sampler."""
        groups: list[Group] = []
        for task_id, plain in self._take_oldest(size):
            episodes = [Episode.from_plain(self._tasks[task_id], each) for each in plain]
            stale = [
                replace(each, source=Source.BORROWED) if each.source == Source.SAMPLED else each for each in episodes
            ]
            groups.append(Group(self._tasks[task_id], stale))
        return groups

    def state_dict(self) -> dict[str, Any]:
        return {"waiting": self._waiting}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._waiting = state["waiting"]
