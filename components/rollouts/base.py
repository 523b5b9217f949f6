"""How a step's tasks become scored episodes."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from components.engines.base import Decoding
from components.losses.base import TokenWeight
from components.models.run_context import RunContext
from components.types import Episode, Group, Source, Task
from components.types.needs import Declaring
from components.utils.seeds import derive_seed

if TYPE_CHECKING:
    from components.rewards.base import Reward


@dataclass(frozen=True)
class Hint:
    text: str
    place: Literal["prompt", "response"] = "prompt"
    """At the end of the prompt, or as the response's beginning."""
    source: Source = Source.SAMPLED
    """Any other takes a hint in the prompt out again for training."""


@dataclass(frozen=True)
class GroupRequest:
    """Asks for one group: an episode of `task` for each seed."""

    task: Task
    seeds: Sequence[int]
    decoding: Decoding
    hints: Sequence[Hint | None] = ()
    """None at all, or one for each seed."""


@dataclass(frozen=True)
class Lesson:
    """More to train on than the step's batch.

    Where it has nothing but demonstrations, they get the guidance's loss with the advantage 1, or else -log p.
    """

    groups: Sequence[Group]
    own_step: bool = True
    """Whether it gets an optimiser step of its own, after the batch's. Otherwise it joins the first."""

    @property
    def is_given(self) -> bool:
        return all(episode.source == Source.GIVEN for group in self.groups for episode in group.episodes)


def sampled_groups(lessons: Sequence[Lesson]) -> list[Group]:
    """Those that get their advantages from the algorithm."""
    return [group for lesson in lessons if not lesson.is_given for group in lesson.groups]


@dataclass
class Ledger:
    """What a step's components leave besides the batch."""

    set_aside: list[Group] = field(default_factory=list)
    """Sampled and reported, but replaced by something else."""
    probe_tokens: int = 0
    """Generated only to find something out."""
    lessons: list[Lesson] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    slots: Iterator[int] = field(default_factory=itertools.count)


@dataclass(frozen=True)
class StepPlan:
    """What one step asks for. A component may pass on a changed copy; all copies share the ledger."""

    step: int
    prompts: int
    samples: int
    decoding: Decoding
    seed: int
    """This step's own."""
    draw: Callable[[int], list[Task]]
    """The curriculum's next tasks. There may be fewer than were asked for."""
    sampler: Sampler
    progress: float = 0.0
    """The share of the run that lay behind it when this step began."""
    lr_factor: float = 1.0
    hints: Callable[[Task, Sequence[int]], Sequence[Hint | None]] = lambda task, seeds: ()
    ledger: Ledger = field(default_factory=Ledger)

    def orders(self, count: int) -> list[GroupRequest]:
        """Orders for new tasks."""
        return [self.order(task, self.samples) for task in (self.draw(count) if count > 0 else [])]

    def order(self, task: Task, samples: int) -> GroupRequest:
        seeds = self.seeds(samples)
        return GroupRequest(task, seeds, self.decoding, self.hints(task, seeds))

    def seeds(self, count: int) -> list[int]:
        """Slots are numbered on through the step, so no two calls give the same."""
        slot = next(self.ledger.slots)
        return [derive_seed(self.seed, slot, index) for index in range(count)]

    def probe(self, orders: Sequence[GroupRequest], sampler: Sampler | None = None) -> list[Group]:
        """Scored groups that are neither trained nor reported. Their tokens count as generated."""
        groups = (sampler or self.sampler).sample(orders)
        self.ledger.probe_tokens += sum(episode.generated for group in groups for episode in group.episodes)
        return groups


class Sampler(RunContext, Protocol):
    """Turns orders into episodes. Here too, every rank makes the same calls."""

    @property
    def starting(self) -> Sampler:
        """Samples from the model that the run started from. It takes `Need.START_SAMPLES`."""

    @property
    def single_turn(self) -> Sampler:
        """The same engine, outside any environment."""

    def blended(self, share: float) -> Sampler:
        """The same, from (1 - share) × the policy's logits + share × the starting model's."""

    def sample(self, orders: Sequence[GroupRequest]) -> list[Group]:
        """A finished, scored group per order. Its parts are `open`, `generate` and `score`."""

    def open(self, orders: Sequence[GroupRequest]) -> list[Group]:
        """Groups whose episodes hold only their prompt and any hint."""

    def start(self, episodes: Sequence[Episode], decoding: Decoding, budget: int | None = None) -> None:
        """Begin or go on with those that are neither finished nor running, for at most `budget` more tokens."""

    def generate(self, episodes: Sequence[Episode], decoding: Decoding, budget: int | None = None) -> None:
        """`start`, and wait for them."""

    def is_running(self, episode: Episode) -> bool: ...

    def advance(self) -> None:
        """Let the engine work for a moment. Episodes get their tokens when they stop running."""

    def step_aside(self) -> None:
        """Call before the update. An engine that shares the trainer's device gives back what it has so far."""

    def scored_by(self, reward: Reward) -> Sampler:
        """The same engine, with another reward."""

    def demonstration(self, task: Task, response: str, seed: int) -> Episode | None:
        """A teacher's response as an episode with a reward of 1, or None if it is too long."""

    def hinted_prompt(self, episode: Episode, hint: str, decoding: Decoding) -> list[int] | None:
        """Its prompt with as much of the hint as fits at the end, or None if nothing does."""


class RolloutStrategy(Declaring, ABC):
    lags = False
    """Whether tokens of earlier policies are trained on."""
    min_samples = 1
    resumes = False
    """Whether it goes on with episodes that were paused or cut."""
    samples = True
    """False where every episode comes from the data."""
    gives = False
    """Whether it brings episodes that the policy did not sample."""

    def check(self, tasks: Sequence[Task]) -> None:
        """Raise `DataError` for tasks that it cannot use. Called once, when the data loads."""

    def given(self, tasks: Sequence[Task], sampler: Sampler) -> list[Group]:
        """The episodes that these tasks hold themselves, on which a held-out loss is measured."""
        return []

    def start(self, tasks: Sequence[Task]) -> None:
        """Called once with all training tasks, before any state is loaded."""

    def adjust(self, plan: StepPlan) -> StepPlan:
        """Once a step, before anything is sampled."""
        return plan

    def correction(self) -> TokenWeight | None:
        """What `algo/correction=auto` should be under this strategy, if it calls for one."""
        return None

    @abstractmethod
    def roll_out(self, plan: StepPlan) -> list[Group]:
        """A step may call it again, to replace groups that it dropped."""
