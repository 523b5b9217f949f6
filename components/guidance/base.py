"""The interface of guidance, which adds hints or demonstrations to what a rollout strategy samples."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from components.losses.aggregation import Aggregation
from components.losses.base import Loss
from components.rollouts.base import GroupRequest, Hint, Rollouts, RolloutStrategy, StepPlan
from components.types import Task
from components.types.needs import Declaring


class Guidance(Declaring, ABC):
    """Wraps the rollout strategy during training. Evaluation never uses it. A subclass implements `roll_out`."""

    loss: Loss | None = None
    """The loss of demonstrations. The algorithm's loss, token weights and regularisers do not apply to them."""
    aggregation: Aggregation | None = None
    """How the loss of an update's demonstrations is averaged. With None, they share the algorithm's denominator."""
    min_samples = 1
    """The lowest `batch.samples` that it works with."""
    single_turn_only = False
    """Whether it is refused in an environment."""
    scores_demonstrations = False
    """Whether the reward scores its demonstrations, so that they can be compared with the group's samples."""

    def start(self, tasks: Sequence[Task]) -> None:
        """Receive the training tasks. It is called once, before any state is loaded, and may raise `DataError`."""

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        """Receive tasks that were added to the run. See `Curriculum.add_tasks` for when it is called."""

    def adjust(self, plan: StepPlan) -> StepPlan:
        """Return the plan, or a changed copy. It is called once a step, before anything is sampled."""
        return plan

    @abstractmethod
    def roll_out(self, rollout: RolloutStrategy, plan: StepPlan) -> Rollouts:
        """Call `rollout.roll_out`, and return its result with the hinted samples or demonstrations added."""

    def step_metrics(self) -> Mapping[str, float]:
        """Values to log for this step. It is called once a step, after sampling."""
        return {}

    def observe(self, metrics: Mapping[str, float]) -> None:
        """Receive the metrics of the step's updates."""


def hinted(plan: StepPlan, task: Task, hint: Hint | None, samples: int | None = None) -> GroupRequest:
    """Make a request for a group whose episodes all get the hint."""
    seeds = plan.seeds(samples or plan.samples)
    return GroupRequest(task, seeds, plan.decoding, [hint] * len(seeds))


class NoGuidance(Guidance):
    """Returns the rollout strategy's groups unchanged."""

    def roll_out(self, rollout: RolloutStrategy, plan: StepPlan) -> Rollouts:
        return rollout.roll_out(plan)
