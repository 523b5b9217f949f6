"""What an environment implements that takes its own turns, by calling the policy's endpoint."""

from abc import abstractmethod
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from components.envs.base import Env, Step
from components.errors import DataError
from components.types import Task


@dataclass(frozen=True)
class Access:
    """One episode's way to the endpoint."""

    base_url: str
    api_key: str
    socket: Path | None = None
    """The same endpoint as a Unix socket, for an agent without a network."""


@dataclass(frozen=True)
class AgentResult:
    answer: str | None = None
    """What the run's reward scores. None stands for the last reply."""
    reward: float = 0.0
    """It is added to what the run's reward gives."""
    correct: bool | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)


class AgentFailed(Exception):
    """The agent ended without a result. Its message is the whole explanation."""


class AgentEnv(Env):
    """Each episode gets a copy. `run` has a thread of its own, and `close` may be called while it is still running."""

    calls_the_policy = True
    limit_reward = 0.0
    """What an episode gets that a limit has ended."""
    needs_socket = False
    most_at_once: int | None = None

    @abstractmethod
    def run(self, task: Task, access: Access) -> AgentResult | Awaitable[AgentResult]: ...

    def process_ids(self) -> Sequence[int]:
        """The other processes in which it runs."""
        return ()

    def check(self, tasks: Sequence[Task]) -> None:
        if shown := next((task for task in tasks if task.images), None):
            raise DataError(f"{shown.origin or shown.id} has an image, and an agent can send the policy only text.")

    def reset(self, task: Task, seed: int) -> None: ...

    def step(self, action: str) -> Step:
        raise NotImplementedError("An agent takes its own turns.")
