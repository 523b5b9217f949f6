"""What a way of guiding implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from components.losses.aggregation import Aggregation
from components.losses.base import Loss
from components.rollouts.base import GroupRequest, Hint, RolloutStrategy, StepPlan
from components.types import Group, Task
from components.types.needs import Declaring


class Guidance(Declaring, ABC):
    """Wraps the rollout strategy, in training only. Every rank makes the same calls."""

    loss: Loss | None = None
    """What demonstrations are trained with. The algorithm's loss, weights and penalties do not apply to them."""
    aggregation: Aggregation | None = None
    """Over an update's demonstrations. Without one, they share the algorithm's denominator."""
    min_samples = 1
    scores_demonstrations = False
    """Whether its demonstrations are scored by the reward, to stand among the samples."""

    def start(self, tasks: Sequence[Task]) -> None:
        """Called once with all training tasks, before any state is loaded. Raises `DataError` if they lack anything."""

    def adjust(self, plan: StepPlan) -> StepPlan:
        """Once a step, before anything is sampled."""
        return plan

    @abstractmethod
    def roll_out(self, rollout: RolloutStrategy, plan: StepPlan) -> list[Group]:
        """The groups to train on. Whatever else was sampled goes into the plan's ledger."""

    def observe(self, metrics: Mapping[str, float]) -> None:
        """The metrics of the step's updates."""


def hinted(plan: StepPlan, task: Task, hint: Hint | None, samples: int | None = None) -> GroupRequest:
    """An order for a group whose episodes all get the hint."""
    seeds = plan.seeds(samples or plan.samples)
    return GroupRequest(task, seeds, plan.decoding, [hint] * len(seeds))


class NoGuidance(Guidance):
    """The rollout strategy's groups as they are."""

    def roll_out(self, rollout: RolloutStrategy, plan: StepPlan) -> list[Group]:
        return rollout.roll_out(plan)
