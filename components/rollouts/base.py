"""The interface of a rollout strategy, which turns a step's tasks into scored episodes, and the records it uses."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Literal, Protocol

from components.engines.base import Decoding
from components.engines.guides import LogitGuide
from components.losses.base import TokenWeight
from components.models.run_context import RunContext
from components.types import AuxiliaryBatch, Episode, Group, Source, Task
from components.types.needs import Declaring
from components.utils.seeds import derive_seed

if TYPE_CHECKING:
    from components.rewards.base import Reward


@dataclass(frozen=True)
class Hint:
    """Text that helps the policy to solve a task."""

    text: str
    place: Literal["prompt", "response"] = "prompt"
    """Whether it is appended to the prompt, or is the prefix of the response."""
    source: Source = Source.SAMPLED
    """With any source but `SAMPLED`, a hint in the prompt is used for sampling and removed for training."""


@dataclass(frozen=True)
class GroupRequest:
    """A request for one group, with an episode of `task` for each seed."""

    task: Task
    seeds: Sequence[int]
    decoding: Decoding
    hints: Sequence[Hint | None] = ()
    """Either empty, or one entry for each seed."""


@dataclass(frozen=True)
class Rollouts:
    """The result of one round of sampling."""

    groups: list[Group]
    """The scored groups, which go on to the shapers and filters."""
    replaced: Sequence[Group] = ()
    """Groups that were sampled and then replaced by others. They count in the metrics, and are not trained on."""
    auxiliary: Sequence[AuxiliaryBatch] = ()
    discarded_tokens: int = 0
    """How many tokens were generated that none of these groups counts. `Sampler.probe` counts its own."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """Values to log. If a step has several rounds, the last value of each name is logged."""


class Admission(StrEnum):
    """What has become of a proposed task."""

    ADDED = "added"
    KNOWN = "known"
    """The training data has it already."""
    HELD_OUT = "held_out"
    """It is, or closely overlaps, a task of an evaluation set."""
    UNFIT = "unfit"
    """The reward, the environment or the rollout strategy cannot use it."""
    TOO_LONG = "too_long"

    @property
    def is_usable(self) -> bool:
        """Whether the task is in the training data now."""
        return self in (Admission.ADDED, Admission.KNOWN)


@dataclass
class SeedCounter:
    """Numbers the calls of `StepPlan.seeds` within a step. All copies of a plan share one counter."""

    calls: int = 0

    def next(self) -> int:
        self.calls += 1
        return self.calls - 1


@dataclass(frozen=True)
class StepPlan:
    """What one step is to sample, and the means to do so. A component may pass on a changed copy."""

    step: int
    """The step's number, counted from 1."""
    prompts: int
    samples: int
    """The number of responses for each prompt."""
    decoding: Decoding
    seed: int
    """The root of this step's randomness. Every step has another."""
    draw: Callable[[int], list[Task]]
    """Draws that many tasks from the curriculum, which may return fewer."""
    sampler: Sampler
    progress: float = 0.0
    """The fraction of the run that was complete when this step began."""
    lr_factor: float = 1.0
    """A multiplier of this step's learning rate."""
    hints: Callable[[Task, Sequence[int]], Sequence[Hint | None]] = lambda task, seeds: ()
    """Gives the `GroupRequest.hints` for a task and its episodes' seeds."""
    seed_counter: SeedCounter = field(default_factory=SeedCounter)
    add_tasks: Callable[[Sequence[Task]], None] = lambda tasks: None
    """Adds tasks to the training data from the next step on. A task whose id the run already has is ignored."""
    propose: Callable[[Sequence[Task]], list[Admission]] = lambda tasks: [Admission.ADDED] * len(tasks)
    """For tasks that a model wrote: adds the sound ones to the training data at once, and says what became of each."""

    def requests(self, count: int) -> list[GroupRequest]:
        """Draw `count` tasks from the curriculum, and make a request for each."""
        if count <= 0:
            return []
        return [self.request(task, self.samples) for task in self.draw(count)]

    def request(self, task: Task, samples: int) -> GroupRequest:
        """Make a request for `samples` responses to the task, with new seeds and this plan's hints."""
        seeds = self.seeds(samples)
        return GroupRequest(task, seeds, self.decoding, self.hints(task, seeds))

    def seeds(self, count: int) -> list[int]:
        """Make `count` seeds that no other call gives, on this plan or on a copy of it."""
        call = self.seed_counter.next()
        return [derive_seed(self.seed, call, index) for index in range(count)]


class Sampler(RunContext, Protocol):
    """Generates and scores episodes. The controller implements it, and methods reach it as `plan.sampler`."""

    @property
    def starting(self) -> Sampler:
        """A sampler of the model that the run started from. A method that uses it declares `Need.START_SAMPLES`."""

    @property
    def single_turn(self) -> Sampler:
        """A sampler on the same engine that generates single responses, without the run's environment."""

    def blended(self, share: float) -> Sampler:
        """A sampler that draws from (1 - share) × the policy's logits + share × the starting model's."""

    def of(self, role: str) -> Sampler:
        """A sampler of `models.ROLE`, which has to have the policy's tokenizer. `role` serves any other model."""

    def guided(self, logit_guide: LogitGuide) -> Sampler:
        """A sampler that draws from the policy's logits as the guide has changed them."""

    def sample(self, requests: Sequence[GroupRequest]) -> list[Group]:
        """Return a finished, scored group for each request. It does the work of `open`, `generate` and `score`."""

    def probe(self, requests: Sequence[GroupRequest]) -> list[Group]:
        """Like `sample`, for groups that are neither trained on nor reported. Their tokens count as generated."""

    def open(self, requests: Sequence[GroupRequest]) -> list[Group]:
        """Return a group for each request, whose episodes hold only their prompt and any hint."""

    def start(self, episodes: Sequence[Episode], decoding: Decoding, budget: int | None = None) -> None:
        """Start generating for the episodes that are neither finished nor running, for at most `budget` more tokens."""

    def generate(self, episodes: Sequence[Episode], decoding: Decoding, budget: int | None = None) -> None:
        """Call `start`, and wait until none of the episodes is running."""

    def discard(self, episodes: Sequence[Episode]) -> None:
        """Give up episodes that will not be scored. Their environments close, and their tokens count as generated."""

    def is_running(self, episode: Episode) -> bool:
        """Whether the engine is generating for this episode."""

    def advance(self) -> list[Episode]:
        """Let the engine work for a moment. Returns the episodes that have stopped running, with their new tokens."""

    def pause_for_update(self, rest: Sequence[Group]) -> None:
        """Prepare for the update, while the groups in `rest` are carried over to a later step.

        An engine on the trainer's device stops, and gives its episodes the tokens that it has so far. Groups of `rest`
        that have finished may be scored during the update.
        """

    def scored_by(self, reward: Reward) -> Sampler:
        """A sampler on the same engine that scores with another reward."""

    def demonstration(self, task: Task, response: str, seed: int) -> Episode | None:
        """Turn a teacher's response into an episode with a reward of 1. Returns None if the response is too long."""


class RolloutStrategy(Declaring, ABC):
    """Decides how the groups of a step are sampled. A subclass implements `roll_out`."""

    lags = False
    """Whether it trains on tokens that an earlier version of the policy sampled."""
    min_samples = 1
    """The lowest `batch.samples` that it works with."""
    resumes = False
    """Whether it continues episodes that were paused, or cut in order to branch."""
    samples = True
    """Whether it generates anything. It is False where every episode comes from the data."""
    single_turn_only = False
    """Whether it is refused in an environment."""
    needs_environment = False
    proposes_tasks = False
    writes_prompts = False
    """Whether it trains on prompts of its own making, whose tasks have neither a solution nor an answer."""
    trains_on_groups = True
    """It is False where only its auxiliary batches are trained on, so that shapers and filters have no effect."""
    replaces_prompts = False
    """Whether it has a model read an episode's turns after another prompt."""
    gives = False
    """Whether it returns episodes that the policy did not sample."""

    reads_rows = False
    """Whether it trains on the responses that the data's rows hold. It then has the methods of `Offline`."""

    def check(self, tasks: Sequence[Task]) -> None:
        """Raise `DataError` for tasks that it cannot use. It is called when the data loads, and for added tasks."""

    def given(self, tasks: Sequence[Task], sampler: Sampler) -> list[Group]:
        """The episodes that these tasks' rows contain, on which an evaluation measures the held-out loss."""
        return []

    def start(self, tasks: Sequence[Task]) -> None:
        """Receive the training tasks. It is called once, before any state is loaded."""

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        """Receive tasks that were added to the run. See `Curriculum.add_tasks` for when it is called."""

    def adjust(self, plan: StepPlan) -> StepPlan:
        """Return the plan, or a changed copy. It is called once a step, before anything is sampled."""
        return plan

    def correction(self) -> TokenWeight | None:
        """The off-policy correction that `algo/correction=auto` chooses under this strategy, if it needs one."""
        return None

    @abstractmethod
    def roll_out(self, plan: StepPlan) -> Rollouts:
        """Sample and score groups for `plan.prompts` tasks. A step may call it again, to replace filtered groups."""

    def step_metrics(self) -> Mapping[str, float]:
        """Values to log for this step. It is called once a step, after sampling."""
        return {}
