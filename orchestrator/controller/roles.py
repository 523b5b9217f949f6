"""The `Role` that methods are given for the policy and for each of `models`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from components.engines.base import Decoding
from components.errors import ConfigError
from components.models.chat.prompts import PromptFormat
from components.models.role import Prompt, Role, as_task
from components.types import POLICY, Author, Episode, Group, Source, model_key
from components.types.needs import OLD_VALUES, Key, Need, Prepared
from components.utils.notices import notice
from orchestrator.controller.forward_passes import ForwardPasses, inputs_of
from orchestrator.trainer.trainer import Trainer


@dataclass(frozen=True)
class TrainerRole(Role):
    name: str
    passes: ForwardPasses
    run: Callable[[Sequence[Episode], Decoding], None]
    """Generates on this model's engine, and counts the tokens."""
    longest: int
    """The most tokens of a prompt and a response that the policy's engine takes."""

    @property
    def key(self) -> str:
        return model_key(self.name)

    @property
    def text(self) -> PromptFormat:
        return self.passes.trainer.text_of(self.key)

    def generate(
        self, prompts: Sequence[Prompt], seeds: Sequence[int], max_tokens: int, temperature: float = 1.0
    ) -> list[Episode]:
        tasks, episodes = list(map(as_task, prompts)), []
        longest = self.longest if self.name == POLICY else self.text.context
        max_tokens = min(max_tokens, longest - 1) if longest else max_tokens
        for task, seed, prompt in zip(tasks, seeds, self.text.encode(tasks), strict=True):
            episodes.append(Episode(task, seed, role=None if self.name == POLICY else self.name, group=seed))
            episodes[-1].append(fitted(prompt, longest and longest - max_tokens, self.name), Author.PROMPT)
        self.run(episodes, Decoding(max_tokens, temperature))
        return episodes

    def outputs(self, episodes: Sequence[Episode], wanted: Key = Need.LOGPROBS) -> list[np.ndarray]:
        trainer = self.passes.trainer
        for model in {episode.model for episode in episodes}:
            require_same_tokenizer(trainer, self.key, model)
        if wanted in (Need.VALUES, OLD_VALUES) and not trainer.has_head(self.key):
            raise ConfigError(f"A component reads the head of {self.key}, which has none. Set {self.key}.head=1.")
        return self.passes.of(self.key).outputs(inputs_of(episodes), [wanted])[wanted] if episodes else []

    def adopt(self, groups: Sequence[Group]) -> list[Group]:
        """Copies for this model's update, without other models' outputs. What it did not sample is a demonstration."""

        def adopted(episode: Episode) -> Episode:
            require_same_tokenizer(self.passes.trainer, self.key, episode.model)
            own = dict(item for item in episode.measured.items() if isinstance(item[0], Prepared))
            if episode.model == self.key:
                return replace(episode, measured=own)
            return replace(episode, measured=own, source=Source.GIVEN, routes={}, supports=None)

        return [Group(group.task, list(map(adopted, group.episodes))) for group in groups]


def fitted(prompt: list[int], room: int | None, name: str) -> list[int]:
    """The prompt without as much of its middle as the model has no room for."""
    if room is None or len(prompt) <= room:
        return prompt
    notice(f"A prompt that a method wrote for the model {name} is too long for it. Such prompts lose their middle.")
    return prompt[: room // 2] + prompt[len(prompt) - (room - room // 2) :]


def require_same_tokenizer(trainer: Trainer, model: str, other: str) -> None:
    if not trainer.have_same_tokens(model, other):
        raise ConfigError(
            f"A component has {model} read the tokens of {other}, which has another tokenizer. Give both models the "
            "same one. Your own method can pass text instead, through `Role.encode`."
        )
