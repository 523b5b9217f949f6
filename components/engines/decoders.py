"""The guided decoders that the `eval` command can choose."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from components.engines.base import Decoding
from components.errors import RunError
from components.rewards.functions.custom import as_reward
from components.rewards.scoring.failures import score_safely
from components.types import Episode, Task
from components.utils.bounds import PositiveInt

if TYPE_CHECKING:
    from components.engines.native.engine import NativeEngine
    from components.engines.native.guided import Continuation
    from components.models.chat.prompts import PromptFormat


class DecoderModels(Protocol):
    """The models that a rank has for a decoder. Each has to have the policy's tokenizer."""

    def serve(self, path: str) -> NativeEngine:
        """An engine with the weights of the model at a path."""

    def engine_of(self, role: str) -> NativeEngine:
        """The engine of one of `models`."""

    def head_outputs(self, role: str, sequences: Sequence[Sequence[int]]) -> list[float]:
        """The first output of that model's head, once it has read each sequence."""


class GuidedDecoding(ABC):
    """A way to decode in the `eval` command. It changes the logits in `around`, or searches in `generate`."""

    changes_logits = True
    searches = False
    single_turn_only = False
    roles: Collection[str] = ()

    @abstractmethod
    def around(
        self, engine: NativeEngine, models: DecoderModels, text: PromptFormat, tasks: Sequence[Task]
    ) -> NativeEngine:
        """Return the engine to draw tokens from. It is called on every rank, if the decoder `changes_logits`."""

    def generate(self, episodes: Sequence[Episode], decoding: Decoding, sampler: Any) -> list[Episode]:
        """Return a finished episode for each of these. It is called in the controller, if the decoder `searches`."""
        sampler.generate(episodes, decoding)
        return list(episodes)


class Unguided(GuidedDecoding):
    """The model's own logits."""

    changes_logits = False

    def around(
        self, engine: NativeEngine, models: DecoderModels, text: PromptFormat, tasks: Sequence[Task]
    ) -> NativeEngine:
        return engine


@dataclass(frozen=True)
class Rast(GuidedDecoding):
    """Logits = the model's + weight × (those of a small trained model - those of the base that it was trained from)."""

    trained_path: str
    base_path: str
    weight: float = 1.0

    def around(
        self, engine: NativeEngine, models: DecoderModels, text: PromptFormat, tasks: Sequence[Task]
    ) -> NativeEngine:
        from components.engines.native.guided import Blend

        parts = [
            (engine, 1.0),
            (models.serve(self.trained_path), self.weight),
            (models.serve(self.base_path), -self.weight),
        ]
        return engine.guided(lambda: Blend([(each.decoder(), weight) for each, weight in parts]))


@dataclass(frozen=True)
class Args(GuidedDecoding):
    """Each of the top k next tokens has its logit + weight × the reward of the response so far with it."""

    reward: Any
    k: PositiveInt = 10
    weight: float = 1.0
    single_turn_only = True

    def around(
        self, engine: NativeEngine, models: DecoderModels, text: PromptFormat, tasks: Sequence[Task]
    ) -> NativeEngine:
        from components.engines.native.guided import Rescored

        reward, task_of = as_reward(self.reward), dict(zip(map(tuple, text.encode(tasks)), tasks, strict=True))
        reward.check(tasks)
        lengths = sorted(set(map(len, task_of)), reverse=True)

        def episode(read: tuple[int, ...], said: Sequence[int]) -> Episode:
            # A request that lost its place in the KV cache starts again with its response so far after the prompt.
            end = next(end for end in lengths if end <= len(read) and read[:end] in task_of)
            return Episode(task_of[read[:end]], response=text.decode([*read[end:], *said]))

        def rewards(continuations: list[Continuation]) -> list[float]:
            scores = score_safely(reward, [episode(*each) for each in continuations])
            if failed := next((score for score in scores if score.reward is None), None):
                raise RunError(f"decoder.reward could not score a part of a response: {failed.detail}")
            return [score.reward or 0.0 for score in scores]

        return engine.guided(lambda: Rescored(engine.decoder(), rewards, self.k, self.weight))


@dataclass(frozen=True)
class GenArm(GuidedDecoding):
    """Draws from softmax(log p + weight × log p of `models.reward_model`), a model that algo=genarm trained."""

    weight: float = 1.0
    roles = ("reward_model",)

    def around(
        self, engine: NativeEngine, models: DecoderModels, text: PromptFormat, tasks: Sequence[Task]
    ) -> NativeEngine:
        from components.engines.native.guided import Blend

        other = models.engine_of("reward_model")
        return engine.guided(lambda: Blend([(engine.decoder(), 1.0), (other.decoder(), self.weight)]))


@dataclass(frozen=True)
class ValueAugmented(GuidedDecoding):
    """Each of the top k tokens has its logit + weight × (V(the text with it) - their mean V). The others keep theirs.

    V is the head of `models.value`, which algo=vas trains.
    """

    k: PositiveInt = 20
    weight: float = 1.0
    roles = ("value",)

    def around(
        self, engine: NativeEngine, models: DecoderModels, text: PromptFormat, tasks: Sequence[Task]
    ) -> NativeEngine:
        from components.engines.native.guided import Rescored

        def values(continuations: list[Continuation]) -> list[float]:
            return models.head_outputs("value", [[*prompt, *said] for prompt, said in continuations])

        return engine.guided(lambda: Rescored(engine.decoder(), values, self.k, self.weight, keeps_the_rest=True))
