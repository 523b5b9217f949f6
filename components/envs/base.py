"""What an environment implements."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeVar

from components.errors import ConfigError
from components.types import Exchange, Message, Task
from components.utils.bounds import NonNegative, Positive, PositiveInt

if TYPE_CHECKING:
    from components.models.chat.prompts import PromptFormat

Prompt = str | list[Message]


@dataclass(frozen=True)
class Step:
    """The result of one action. With several players, `reward` and `correct` may be given for each by name."""

    observation: Prompt = ""
    """Text is the user's next message. After a reply that ended at a stop string, it goes on within that reply."""
    reward: float | Mapping[str, float] = 0.0
    done: bool = False
    correct: bool | Mapping[str, bool] | None = None
    """The verdict on the episode. The last one counts, and without any the run's verifier gives it."""
    valid: bool = True
    """False for a reply that was neither an action nor an answer."""
    calls: int = 0
    failed_calls: int = 0
    """How many tools the reply called, and how many of those calls were mistakes."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """An episode's last value of each is logged as `env/NAME`."""


@dataclass(frozen=True)
class Ask:
    """A question for one of `models`. `reset` and `step` may be generators that yield it, and are sent an `Answer`.

    Its randomness derives from the prompt, so the episodes of a group get the same answer to the same question.
    """

    role: str
    prompt: Prompt
    max_tokens: int = 256
    temperature: float = 0.0


@dataclass(frozen=True)
class Answer:
    """What one of `models` replied to an `Ask`, and how many tokens that took."""

    text: str
    tokens: int


Result = TypeVar("Result")
Asks = Generator[Ask, Answer, Result]


class Env(ABC):
    """Each episode gets a deep copy, and a thread of its own. `reset`, `step` and `close` may be async.

    ```python
    class Guess(Env):
        def reset(self, task, seed):
            self.number = seed % 10
            return "Guess my digit."

        def step(self, action):
            right = str(self.number) in action[:1]
            return Step("No. Again:", reward=float(right), done=right, correct=right)
    ```

    A bad action should get an observation. An exception means a broken environment: the episode is not scored.
    """

    shared: ClassVar[Sequence[str]] = ()
    """The attributes that all copies share, such as an index or a client."""
    stop: Sequence[str] = ()
    """Text that ends a reply, besides the model's stop tokens."""
    tools: Sequence[Mapping[str, Any]] = ()
    """JSON schemas for the chat template to offer."""
    player: str | None = None
    """The player who moves next, where the policy plays several. Each player has an episode of its own."""
    has_seats = False
    """Whether `player` ever changes."""
    roles: Collection[str] = ()
    """The names under `models` that it asks."""
    calls_the_policy = False
    """Whether it takes its own turns through the policy's endpoint, as an `AgentEnv` does."""
    rewrites_history = False
    """Whether the policy reads the dialogue as `history` gives it. Each turn is trained under what it read."""

    @abstractmethod
    def reset(self, task: Task, seed: int) -> Prompt | Awaitable[Prompt | None] | Asks[Prompt | None] | None:
        """The prompt, or None for the task's own. The episodes of a group get one seed, and so one beginning."""

    @abstractmethod
    def step(self, action: str) -> Step | Awaitable[Step] | Asks[Step]: ...

    def history(self, prompt: Prompt, exchanges: Sequence[Exchange]) -> tuple[Prompt, Sequence[Exchange]]:
        """The dialogue so far as the policy is to read it before its next reply, such as without earlier pages."""
        return prompt, exchanges

    def cut_short(self) -> Step:
        """The last reward and the verdict, when a limit ends the episode. Stalling should never pay.

        After a time-out it is called while `step` still runs.
        """
        return Step()

    def close(self) -> Awaitable[None] | None:  # noqa: B027
        """Stop what this episode started. After a time-out it is called while `step` still runs."""

    def check(self, tasks: Sequence[Task]) -> None:  # noqa: B027
        """Raise `DataError` for tasks that it cannot play. Called once, when the data loads."""

    def start(self, text: PromptFormat) -> None:  # noqa: B027
        """Start what all copies share. This is called once in a run, before any copy is made."""

    def shut_down(self) -> None:  # noqa: B027
        """Stop what is shared."""

    def copy(self) -> Self:
        for name in ("shared", "stop"):
            if isinstance(text := getattr(self, name), str) and text:  # It would be read character by character.
                raise ConfigError(f"{type(self).__name__}.{name} should be a tuple of strings. Write ({text!r},).")
        kept = [getattr(self, name) for name in self.shared if hasattr(self, name)]
        try:
            return copy.deepcopy(self, {id(value): value for value in kept})
        except TypeError as error:
            raise ConfigError(
                f"Each episode gets a copy of {type(self).__name__}, which failed: {error}. "
                'Name that attribute in the class\'s `shared`, as in shared = ("client",), or make it in `reset`.'
            ) from None


class SingleTurn(Env):
    """The first reply ends the episode."""

    def reset(self, task: Task, seed: int) -> None: ...

    def step(self, action: str) -> Step:
        return Step(done=True)


@dataclass(frozen=True)
class Limits:
    max_turns: PositiveInt = 8
    max_turn_tokens: PositiveInt | None = None
    max_tokens: PositiveInt = 2048
    max_observation_tokens: PositiveInt = 1024
    timeout: Positive = 300.0
    max_open: PositiveInt = 256
    patience: NonNegative | None = 1.0
    history: Literal["append", "template"] = "append"
