"""The base class of the rollout strategies that carry unfinished groups over from one step to the next."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from components.rollouts.base import Rollouts, RolloutStrategy, Sampler, StepPlan
from components.types import Episode, Group, Task


@dataclass(eq=False, slots=True)
class Carried:
    """A group in the pool."""

    group: Group
    since: int
    """The step in which its task was drawn."""
    _known_finished: int = field(default=0, init=False)
    """How many episodes at the start of the group were seen to be finished, and need not be checked again."""

    @property
    def finished(self) -> bool:
        episodes = self.group.episodes
        while self._known_finished < len(episodes):
            if not episodes[self._known_finished].finished:
                return False
            self._known_finished += 1
        return True


class CarryingRollout(RolloutStrategy):
    """Keeps a pool of groups, oldest first. A group leaves the pool only to be trained on.

    The pool is saved in every checkpoint, so a resume loses no task and trains on none twice. Tokens that a server had
    not yet returned are sampled again.
    """

    lags = resumes = True

    def __init__(self) -> None:
        self._tasks: Sequence[Task] = []
        self.pool: list[Carried] = []

    @abstractmethod
    def pool_size(self, plan: StepPlan) -> int:
        """The number of groups that the pool is filled up to before each round."""

    @abstractmethod
    def generate(self, sampler: Sampler, plan: StepPlan) -> list[Carried]:
        """Generate for the pool, and return the finished groups that are to be trained on now."""

    def restart_stale(self, plan: StepPlan) -> int:
        """Start again any groups that are too old to be trained on, and return how many tokens that discards."""
        return 0

    def start(self, tasks: Sequence[Task]) -> None:
        self._tasks = tasks

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        self._tasks = [*self._tasks, *tasks]

    def roll_out(self, plan: StepPlan) -> Rollouts:
        sampler = plan.sampler
        new = sampler.open(plan.requests(self.pool_size(plan) - len(self.pool)))
        self.pool += [Carried(group, plan.step) for group in new]
        discarded = self.restart_stale(plan)
        chosen = self.generate(sampler, replace(plan, prompts=min(plan.prompts, len(self.pool)))) if self.pool else []
        self.pool = self.pool_without(chosen)
        sampler.pause_for_update([carried.group for carried in self.pool])
        groups = [carried.group for carried in chosen]
        sampler.score(groups)
        return Rollouts(groups, discarded_tokens=discarded)

    @property
    def episodes(self) -> list[Episode]:
        return [episode for carried in self.pool for episode in carried.group.episodes]

    def pool_without(self, groups: Iterable[Carried]) -> list[Carried]:
        excluded = set(groups)
        return [carried for carried in self.pool if carried not in excluded]

    def advance_until(self, sampler: Sampler, is_enough: Callable[[list[Carried]], bool]) -> list[Carried]:
        """Let the engine work until `is_enough` accepts the pool's finished groups, and return those, oldest first."""
        unfinished = {carried for carried in self.pool if not carried.finished}
        by_seed = {episode.seed: carried for carried in unfinished for episode in carried.group.episodes}
        while not is_enough(finished := self.pool_without(unfinished)):
            before = len(unfinished)
            while len(unfinished) == before:
                # Looking through the whole pool after every few tokens would take most of a large step.
                changed = (by_seed.get(episode.seed) for episode in sampler.advance())
                unfinished -= {carried for carried in changed if carried and carried.finished}
        return finished

    def state_dict(self) -> dict[str, Any]:
        return {
            "pool": [
                (carried.group.task.id, carried.since, [episode.to_plain() for episode in carried.group.episodes])
                for carried in self.pool
            ]
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        wanted = {task_id for task_id, _, _ in state["pool"]}
        tasks = {task.id: task for task in self._tasks if task.id in wanted}
        self.pool = [
            Carried(Group(tasks[task_id], [Episode.from_plain(tasks[task_id], plain) for plain in episodes]), since)
            for task_id, since, episodes in state["pool"]
        ]


def wait_for(episodes: Iterable[Episode], sampler: Sampler) -> None:
    """Let the engine work until none of the episodes is running."""
    for episode in episodes:
        while sampler.is_running(episode):
            sampler.advance()
