"""What a method can do with any of a run's models, whatever its tokenizer: generate, read text, and score it."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from components.models.chat.given_replies import given_episode, write_reply
from components.types import Episode, Score, Task, Turn
from components.types.needs import Key, Need

if TYPE_CHECKING:
    import numpy as np

    from components.models.chat.prompts import PromptFormat

Prompt = str | Task
"""Text is a user's message."""


class Role(ABC):
    """The policy or one of `models`, as `run_context.role(NAME)` gives it. Each call is shared out over the ranks."""

    @property
    @abstractmethod
    def key(self) -> str:
        """The `Episode.model` of its episodes."""

    @property
    @abstractmethod
    def text(self) -> PromptFormat:
        """Turns text into this model's tokens, and back."""

    @abstractmethod
    def generate(
        self, prompts: Sequence[Prompt], seeds: Sequence[int], max_tokens: int, temperature: float = 1.0
    ) -> list[Episode]:
        """A finished response for each prompt, outside any environment. Give it a `score` to train on it."""

    @abstractmethod
    def outputs(self, episodes: Sequence[Episode], wanted: Key = Need.LOGPROBS) -> list[np.ndarray]:
        """For each episode, at its sampled tokens: log-probabilities, the head's `Need.VALUES`, or any statistic."""

    def encode(self, prompt: Prompt, response: str, reward: float = 1.0) -> Episode:
        """The response as a scored demonstration in this model's tokens, with the token that ends it."""
        message = {"role": "assistant", "content": response}
        episode = given_episode(self.text, [write_reply(self.text, as_task(prompt), message, as_sampled=True)])
        return replace(episode, model=self.key, score=Score(reward))

    def encode_for_head(self, prompt: Prompt, response: str, reward: float = 1.0) -> Episode:
        """Like `encode`, with one trained token, at which the head has read the whole response."""
        episode = self.encode(prompt, response, reward)
        end = len(episode.token_ids)
        return replace(episode, turns=[Turn(end - 1, end)], opening=episode.length - 1)

    def scores(self, pairs: Sequence[tuple[Prompt, str]]) -> list[float]:
        """The head's first output for each prompt and response."""
        episodes = [self.encode_for_head(prompt, response) for prompt, response in pairs]
        return [float(values[0, 0]) for values in self.outputs(episodes, Need.VALUES)]

    def choice_probabilities(self, prompts: Sequence[Prompt], choices: Sequence[str]) -> np.ndarray:
        """(prompts, choices): how likely a reply is to begin with each choice, given that it begins with one."""
        import numpy as np
        from scipy.special import softmax

        episodes = [self.encode(prompt, choice) for prompt in prompts for choice in choices]
        without_end = [logprobs[:-1].sum(dtype=float) for logprobs in self.outputs(episodes)]
        return np.asarray(softmax(np.reshape(without_end, (-1, len(choices))), axis=1)) if prompts else np.zeros((0, 0))


def as_task(prompt: Prompt) -> Task:
    return Task("", prompt) if isinstance(prompt, str) else prompt


def filled(template: str, **texts: object) -> str:
    """The template with each `{name}` replaced, in one pass, so that braces in a model's text stay as they are."""
    return re.sub(r"\{(\w+)\}", lambda found: str(texts.get(found[1], found[0])), template)
