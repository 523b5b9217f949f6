"""What an episode is made of: who wrote each token, the policy's turns, and why it ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum

from components.types.task import Message


class Author(IntEnum):
    """Who wrote a token."""

    PROMPT = 0
    POLICY = 1
    HINT = 2
    TEACHER = 3
    ENVIRONMENT = 4


class Source(StrEnum):
    """Where an episode's trained tokens come from, which decides what their ratio is taken to."""

    SAMPLED = "sampled"
    """From the policy, under the prompt that they are trained under."""
    BORROWED = "borrowed"
    """From the policy under another prompt, or at an earlier step. The ratio is to the sampler's probability."""
    ADOPTED = "adopted"
    """From the policy under another prompt, and trained as if they were not."""
    GIVEN = "given"
    """A demonstration, which no one sampled."""


class StopReason(StrEnum):
    """Why an episode has ended."""

    STOP = "stop"
    """The policy sampled a stop token, or the environment is done."""
    LENGTH = "length"
    ABORTED = "aborted"
    TURNS = "turns"
    CONTEXT = "context"
    """The policy's and the environment's tokens together have reached their limit."""
    OBSERVATION = "observation"
    """An observation was too long."""
    TIME = "time"
    CRASHED = "crashed"


CUT_OFF = (StopReason.LENGTH, StopReason.CONTEXT)
"""The stop reasons of an episode that was truncated at a token limit."""


@dataclass(frozen=True, slots=True)
class Turn:
    """The tokens `start:end` of an episode, written by the policy in one go."""

    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Exchange:
    """One whole reply in a dialogue, with the environment's observation and reward for it."""

    end: int
    """The position after the reply's last token."""
    resume: int
    """The position after the observation."""
    action: str
    observation: Sequence[Message] = ()
    """The environment's messages. A message without a role is inserted into the reply itself."""
    reward: float = 0.0
    valid: bool = True
    calls: int = 0
    failed_calls: int = 0

    @property
    def observed(self) -> str:
        return "\n".join(message["content"] for message in self.observation)
