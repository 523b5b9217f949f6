"""What the strategies share that carry unfinished groups from one step to the next."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from components.rollouts.base import RolloutStrategy, Sampler, StepPlan
from components.types import Episode, Group, Task


@dataclass(eq=False)
class Carried:
    group: Group
    since: int
    """The step that drew its task."""

    @property
    def finished(self) -> bool:
        return all(episode.finished for episode in self.group.episodes)


class CarryingRollout(RolloutStrategy):
    """Keeps a pool of groups, oldest first. A task leaves it only to be trained, and the pool is in every checkpoint.

    So a resume loses no task and trains on none twice. Tokens that a server had not yet handed back are drawn again.
    """

    lags = resumes = True

    def __init__(self) -> None:
        self._tasks: Sequence[Task] = []
        self.pool: list[Carried] = []

    @abstractmethod
    def pool_size(self, plan: StepPlan) -> int: ...

    @abstractmethod
    def generate(self, sampler: Sampler, plan: StepPlan) -> list[Carried]:
        """Work on the pool, and name the finished groups that are to be trained now."""

    def start(self, tasks: Sequence[Task]) -> None:
        self._tasks = tasks

    def roll_out(self, plan: StepPlan) -> list[Group]:
        sampler = plan.sampler
        new = sampler.open(plan.orders(self.pool_size(plan) - len(self.pool)))
        self.pool += [Carried(group, plan.step) for group in new]
        chosen = self.generate(sampler, replace(plan, prompts=min(plan.prompts, len(self.pool)))) if self.pool else []
        sampler.step_aside()
        self.pool = [carried for carried in self.pool if carried not in chosen]
        groups = [carried.group for carried in chosen]
        sampler.score(groups)
        return groups

    @property
    def episodes(self) -> list[Episode]:
        return [episode for carried in self.pool for episode in carried.group.episodes]

    @property
    def finished(self) -> list[Carried]:
        return [carried for carried in self.pool if carried.finished]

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
