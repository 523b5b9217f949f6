"""Asking an engine for one reply of a dialogue."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from components.engines.base import Completion, Decoding, Request, StopStrings
from components.envs.base import Limits
from components.models.chat.prompts import PromptFormat
from components.types import Author, Episode, StopReason
from components.utils.seeds import derive_seed


@dataclass(frozen=True)
class Replies:
    text: PromptFormat
    limits: Limits
    stop: Sequence[str]
    """The environment's stop strings, after which its observation stands within the reply."""

    def room(self, episode: Episode, decoding: Decoding) -> tuple[int, StopReason]:
        """How many more tokens the policy may sample in all, and the limit that says so."""
        own = episode.authors[episode.response_start :]
        to_speak = decoding.max_tokens - len(own) + own.count(Author.ENVIRONMENT)
        in_all = self.limits.max_tokens - len(own)
        return (to_speak, StopReason.LENGTH) if to_speak <= in_all else (in_all, StopReason.CONTEXT)

    def request(self, episode: Episode, decoding: Decoding, budget: int | None) -> Request:
        """Each request has a stream of its own: the episode's first would repeat its numbers."""
        said, longest = self._said(episode), self.limits.max_turn_tokens
        in_turn = longest and max(1, longest - len(said))  # A hint may have filled the turn.
        most = [self.room(episode, decoding)[0], budget, in_turn]
        start = episode.turns[-1].start if episode.stop_reason == StopReason.ABORTED else len(episode.token_ids)
        tokens = episode.context_at(len(episode.token_ids), start)
        if episode.sampling_prompt is not None and start not in episode.contexts:
            tokens = [*episode.sampling_prompt, *tokens[episode.response_start :]]
        seed = derive_seed(episode.seed, "from", episode.length) if episode.length else episode.seed
        stop = (*self.stop, *self.text.stop_strings)
        until = StopStrings(stop, tuple(said), self.text.decode) if stop else None
        decoding = replace(decoding, max_tokens=min(each for each in most if each is not None))
        return Request(tuple(tokens), seed, decoding, episode.task.images, episode.seed, until)

    def add(self, episode: Episode, done: Completion, temperature: float) -> None:
        if done.tokens:
            episode.append_turn(done.tokens, done.logprobs, temperature, done.versions, done.supports)
            episode.add_routes(done.routes)
            episode.stop_reason = StopReason.ABORTED

    def is_whole(self, episode: Episode) -> bool:
        said = self._said(episode)
        if episode.stop_reason != StopReason.ABORTED:
            return False
        is_cut = len(said) >= (self.limits.max_turn_tokens or len(said) + 1)
        return is_cut or self.text.stops(said[-1]) or self._ends_with((*self.stop, *self.text.stop_strings), said)

    def ends_within_reply(self, episode: Episode) -> bool:
        said = self._said(episode)
        return not self.text.stops(said[-1]) and self._ends_with(self.stop, said)

    def text_of(self, episode: Episode) -> str:
        said = self.text.decode(self._said(episode))
        return said[: self.text.response_end(said)]

    def _ends_with(self, strings: Sequence[str], said: Sequence[int]) -> bool:
        return StopStrings(tuple(strings), (), self.text.decode)(said)

    def _said(self, episode: Episode) -> list[int]:
        return episode.token_ids[episode.reply_start :]
