"""The work that the controller hands out during rollouts: generating, and scoring with a model or in the sandbox."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from components.engines.base import Completion, Decoding, Engine, Request, RequestQueue, StopStrings
from components.engines.stopping import StoppingEarly
from components.models.chat.prompts import PromptFormat
from components.rewards.base import Reward
from components.rewards.scoring.scorer import score_with
from components.types import Episode, ImageSource, Routes, Score, StopReason, Supports, Task, TokenArray
from orchestrator.trainer.channel import GRACE, PerRank, on_every_rank, sendable
from orchestrator.trainer.devices import out_of_memory_advice
from orchestrator.trainer.trainer import Trainer

_ADVICE = "Lower engine.max_sequences, or episode.max_open in an environment."


@sendable
@dataclass(frozen=True)
class Prompt:
    """A `Request` as it travels, with its tokens in an array."""

    ticket: int
    tokens: TokenArray
    seed: int
    decoding: Decoding
    images: tuple[ImageSource, ...] = ()
    dialogue: int | None = None
    stop: StopStrings | None = None
    response_start: int | None = None
    """Where the response begins among the tokens, if its text is wanted. The rank then decodes that text."""


@sendable
@dataclass(frozen=True)
class Generated:
    """A `Completion` as it travels."""

    ticket: int
    tokens: TokenArray
    logprobs: TokenArray
    versions: TokenArray
    stop_reason: StopReason
    text: str = ""
    routes: Routes | None = None
    supports: Supports | None = None


@sendable
@dataclass(frozen=True)
class EngineWork:
    """What has come up for one rank's engine since the controller last spoke to it."""

    prompts: list[Prompt] = dataclasses.field(default_factory=list)
    aborted: list[int] = dataclasses.field(default_factory=list)
    ended_dialogues: list[int] = dataclasses.field(default_factory=list)


class RolloutWork:
    def __init__(self, trainer: Trainer, reward: Reward) -> None:
        self.channel = trainer.ranks.rollouts
        self._trainer, self.reward = trainer, reward
        self._open: defaultdict[str, dict[int, Prompt]] = defaultdict(dict)
        """By the engine's name, and then by the ticket that the engine gave."""
        self._stopping: dict[Engine, StoppingEarly] = {}

    @on_every_rank
    def generate(self, name: str, work: PerRank[EngineWork] | None, polls: int | None) -> list[Generated]:
        """Give an engine its work, and poll it so many times or else until it is idle. Returns what has ended."""
        engine, waiting = self._queue_of(self._trainer.engines.by_name[name]), self._open[name]
        own, text = work.own if work else EngineWork(), self._trainer.text_of(name)
        for dialogue in own.ended_dialogues:
            engine.forget(dialogue)
        if own.prompts:
            waiting |= zip(engine.submit([_request(each, text) for each in own.prompts]), own.prompts, strict=True)
        completions: list[Completion] = []
        with self._trainer.ranks.stop.interruptible(grace=GRACE), out_of_memory_advice("generating", _ADVICE):
            if aborted := set(own.aborted):
                completions += engine.abort([ticket for ticket, prompt in waiting.items() if prompt.ticket in aborted])
            completions += self._poll(engine, len(waiting) - len(completions), polls)
        return [_generated(waiting.pop(done.ticket), done, text) for done in completions]

    @on_every_rank
    def can_score(self) -> bool:
        """Whether this rank's copy of the reward is worth handing work to."""
        return self.reward.uses_rank_resources

    @on_every_rank
    def score(self, episodes: PerRank[Sequence[tuple[Mapping[str, Any], Mapping[str, Any]]]]) -> list[Score]:
        """The reward's scores for episodes, each given in its plain form after that of its task."""
        own = [Episode.from_plain(Task.from_plain(task), plain) for task, plain in episodes.own]
        with self._trainer.ranks.stop.interruptible():
            return score_with(self.reward, own) if own else []

    def _queue_of(self, engine: Engine) -> RequestQueue:
        return engine if engine.stops_early else self._stopping.setdefault(engine, StoppingEarly(engine))

    def _poll(self, engine: RequestQueue, unfinished: int, polls: int | None) -> list[Completion]:
        completions: list[Completion] = []
        while len(completions) < unfinished and polls != 0 and not self._trainer.ranks.stop.requested:
            completions += engine.poll()
            polls = polls and polls - 1
        return completions


def _request(prompt: Prompt, text: PromptFormat) -> Request:
    until = prompt.stop and dataclasses.replace(prompt.stop, decode=text.decode)
    if text.stop_strings and prompt.response_start is not None:
        until = StopStrings(text.stop_strings, tuple(prompt.tokens[prompt.response_start :]), text.decode)
    pauses = StopStrings(prompt.decoding.pause_after, (), text.decode)

    def stops_or_pauses(new: Sequence[int]) -> bool:
        return bool(until and until(new)) or pauses(new)

    ends = stops_or_pauses if pauses.strings and prompt.response_start is not None else until
    return Request(tuple(prompt.tokens), prompt.seed, prompt.decoding, prompt.images, prompt.dialogue, ends)


def _generated(prompt: Prompt, done: Completion, text: PromptFormat) -> Generated:
    said, stop_reason = "", done.stop_reason
    if prompt.response_start is not None:
        said = text.decode([*prompt.tokens[prompt.response_start :], *done.tokens])
        end = text.response_end(said)
        if stop_reason == StopReason.STOP and prompt.decoding.pause_after:
            stop_reason = stop_reason if end is not None or text.stops(done.tokens[-1]) else StopReason.ABORTED
        said = said[:end]
    tokens, versions = TokenArray.of_integers(done.tokens), TokenArray.of_integers(done.versions)
    logprobs = TokenArray.of_floats(done.logprobs)
    return Generated(prompt.ticket, tokens, logprobs, versions, stop_reason, said, done.routes, done.supports)
