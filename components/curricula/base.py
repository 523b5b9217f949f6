"""What a curriculum implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from components.advantages.base import Advantages
from components.rollouts.base import StepPlan
from components.types import Group, Task
from components.types.needs import Declaring


class Curriculum(Declaring, ABC):
    """Every rank keeps its own copy and shows it the whole batch, so all make the same choices."""

    tasks: Sequence[Task]
    seed: int

    def start(self, tasks: Sequence[Task], seed: int) -> None:
        """Called once, before any state is loaded. All randomness has to come from `seed`."""
        self.tasks, self.seed = tasks, seed

    def adjust(self, plan: StepPlan) -> StepPlan:
        """Once a step, before the first draw. It may change the samples, the length or the reward."""
        return plan

    def close(self) -> None:
        """Stop whatever was started."""

    @abstractmethod
    def draw(self, count: int) -> list[Task]:
        """The next tasks. A step may draw again, to replace groups that it dropped."""

    def observe(self, groups: Sequence[Group], advantages: Advantages) -> None:
        """Learn from a completed step. `Group.attempts` are the raw outcomes, whatever is trained or hinted."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...
