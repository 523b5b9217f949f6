"""The guided decoders that the `eval` command can choose."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from components.errors import RunError
from components.rewards.functions.custom import as_reward
from components.rewards.scoring.failures import score_safely
from components.types import Episode, Task
from components.utils.bounds import PositiveInt

if TYPE_CHECKING:
    from components.engines.native.engine import NativeEngine
    from components.engines.native.guided import Continuation
    from components.models.chat.prompts import PromptFormat

    Serve = Callable[[str], NativeEngine]
    """Returns an engine with the weights of the model at a path. That model must have the policy's tokenizer."""


class GuidedDecoding(ABC):
    """A way to decode in the `eval` command, which may change the logits before a token is drawn."""

    changes_logits = True

    @abstractmethod
    def around(self, engine: NativeEngine, serve: Serve, text: PromptFormat, tasks: Sequence[Task]) -> NativeEngine: ...


class Unguided(GuidedDecoding):
    """The model's own logits."""

    changes_logits = False

    def around(self, engine: NativeEngine, serve: Serve, text: PromptFormat, tasks: Sequence[Task]) -> NativeEngine:
        return engine


@dataclass(frozen=True)
class Rast(GuidedDecoding):
    """Logits = the model's + weight × (those of a small trained model - those of the base that it was trained from)."""

    trained_path: str
    base_path: str
    weight: float = 1.0

    def around(self, engine: NativeEngine, serve: Serve, text: PromptFormat, tasks: Sequence[Task]) -> NativeEngine:
        from components.engines.native.guided import Blend

        parts = [(engine, 1.0), (serve(self.trained_path), self.weight), (serve(self.base_path), -self.weight)]
        return engine.guided(lambda: Blend([(each.decoder(), weight) for each, weight in parts]))


@dataclass(frozen=True)
class Args(GuidedDecoding):
    """Each of the top k next tokens has its logit + weight × the reward of the response so far with it."""

    reward: Any
    k: PositiveInt = 10
    weight: float = 1.0

    def around(self, engine: NativeEngine, serve: Serve, text: PromptFormat, tasks: Sequence[Task]) -> NativeEngine:
        from components.engines.native.guided import Rescored

        reward, task_of = as_reward(self.reward), dict(zip(map(tuple, text.encode(tasks)), tasks, strict=True))
        reward.check(tasks)

        def rewards(continuations: list[Continuation]) -> list[float]:
            episodes = [Episode(task_of[prompt], response=text.decode(said)) for prompt, said in continuations]
            scores = score_safely(reward, episodes)
            if failed := next((score for score in scores if score.reward is None), None):
                raise RunError(f"decoder.reward could not score a part of a response: {failed.detail}")
            return [score.reward or 0.0 for score in scores]

        return engine.guided(lambda: Rescored(engine.decoder(), rewards, self.k, self.weight))
