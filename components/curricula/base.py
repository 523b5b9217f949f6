"""The interface of a curriculum, which chooses the tasks of each step."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from components.advantages.base import Advantages
from components.rollouts.base import StepPlan
from components.types import Group, Task
from components.types.needs import Declaring


class Curriculum(Declaring, ABC):
    """Chooses which training tasks are sampled next. A subclass implements `draw` and the two methods for its state."""

    tasks: Sequence[Task]
    """All training tasks, including any that were added during the run."""
    seed: int
    takes_new_tasks = True

    def start(self, tasks: Sequence[Task], seed: int) -> None:
        """Receive the training tasks and a seed for all randomness. It is called once, before any state is loaded."""
        self.tasks, self.seed = tasks, seed

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        """Receive tasks that were added to the run. It is called between two steps, or when a method proposes them.

        A resume calls `start` with the original tasks, then this once for each earlier addition, in order, and then
        `load_state_dict`.
        """
        self.tasks = [*self.tasks, *tasks]

    def adjust(self, plan: StepPlan) -> StepPlan:
        """Return the plan, or a copy with other samples, length or reward. It is called once a step, before `draw`."""
        return plan

    @abstractmethod
    def draw(self, count: int) -> list[Task]:
        """Return the next `count` tasks, or fewer. A step may draw again, to replace groups that a filter dropped."""

    def step_metrics(self) -> Mapping[str, float]:
        """Values to log for this step. It is called once a step, after sampling and before `observe`."""
        return {}

    def observe(self, groups: Sequence[Group], advantages: Advantages) -> None:
        """Learn from a completed step. `Group.attempts` has the outcomes without hints or reward shaping."""

    def close(self) -> None:
        """Release any processes or connections, at the end of the run."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...
