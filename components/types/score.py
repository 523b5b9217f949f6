"""The result of scoring an episode."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class Failure(StrEnum):
    """What went wrong while scoring."""

    ERROR = "error"
    TIMEOUT = "timeout"


@dataclass(frozen=True, slots=True)
class Score:
    """The result of scoring one episode.

    `reward` is None when the scorer failed: that is not zero, and the episode is left out of training. A time-out
    that the response itself caused is a wrong answer instead: it has a reward, and `failure` only counts it.
    """

    reward: float | None
    correct: bool | None = None
    """The verifier's verdict, or None where there is none."""
    parts: Mapping[str, float] = field(default_factory=dict)
    """Named rewards, each logged as `reward/NAME`."""
    final_answer: str | None = None
    """The answer that the verifier read, in a form that is equal for equal answers, for majority votes."""
    failure: Failure | None = None
    detail: str = ""
    """The cause of `failure`, in words."""
    unshaped: float | None = None
    """The reward before any shaper, where one has changed it."""
    success: bool | None = None
    """For a reward on whose scale "above 0.5" does not mean success."""
    confidence: float | None = None
    """How sure the response says that it is, from 0 to 1."""
    steps: Sequence[tuple[int, float]] = ()
    """From a process reward model: where in the response's text each step ends, and its score."""
    watched: float | None = None
    """The reward that is watched and not trained on."""
    judge_tokens: int = 0
    """How many tokens a judge model read and generated to score the episode."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """Named text from the reward, such as its reasons, which is kept with the rollout."""
    weights: Mapping[str, float] = field(default_factory=dict)
    """Where the reward is a weighted sum of some of its `parts`, the weight of each of those."""

    def to_plain(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in self.__slots__}
        return plain | {
            "failure": self.failure and self.failure.value,
            "parts": dict(self.parts),
            "notes": dict(self.notes),
            "weights": dict(self.weights),
        }

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Score":
        return cls(**{**plain, "failure": plain["failure"] and Failure(plain["failure"])})

    @property
    def raw_reward(self) -> float | None:
        return self.reward if self.unshaped is None else self.unshaped

    @property
    def succeeded(self) -> bool:
        """What methods for right-or-wrong rewards train on. Not `correct`, or they would ignore the chosen reward."""
        return (self.raw_reward or 0) > 0.5 if self.success is None else self.success

    @property
    def solved(self) -> bool:
        """What curricula and shapers read: the verifier's verdict or, without one, the unshaped reward's."""
        return self.succeeded if self.correct is None else self.correct
