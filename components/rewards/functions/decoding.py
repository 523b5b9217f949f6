"""A response as TRL and verl decode it for a reward function: without the tokenizer's special tokens."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from components.types import Episode, Message

if TYPE_CHECKING:
    from components.models.chat.prompts import PromptFormat


class ForeignText:
    """Decodes responses for TRL and verl functions. Without a model's `text`, each response stays as it is written."""

    def __init__(self, text: PromptFormat | None = None) -> None:
        self._text = text

    def reply(self, episode: Episode) -> str:
        """The last reply. The opening of a think block that the chat template wrote stays in front of it."""
        if not self._text or not (tokens := _last_reply(episode)):
            return episode.response
        with_special_tokens = self._text.decode(tokens)
        if not episode.response.endswith(with_special_tokens):
            return episode.response
        return episode.response.removesuffix(with_special_tokens) + self._decoded(tokens)

    def whole(self, episode: Episode) -> str:
        """All that follows the prompt, with a dialogue's observations, as in verl."""
        if self._text and len(episode.exchanges) > 1:
            return self._decoded(episode.token_ids[episode.response_start :])
        return self.reply(episode)

    def messages(self, episode: Episode) -> list[Message]:
        """The messages that follow a chat, as in TRL: each earlier reply with its observations, and then the last."""
        messages: list[Message] = []
        for exchange in episode.exchanges[:-1]:
            messages += [{"role": "assistant", "content": exchange.action}]
            messages += [{"role": "tool", **message} for message in exchange.observation]
        return [*messages, self._parsed(episode) or {"role": "assistant", "content": self.reply(episode)}]

    def _parsed(self, episode: Episode) -> Message | None:
        """With its reasoning and tool calls apart, where the tokenizer says how its model writes them."""
        tokenizer, tokens = self._text.tokenizer if self._text else None, _last_reply(episode)
        if tokenizer is not None and getattr(tokenizer, "response_template", None) and tokens:
            prefix = [token for token in episode.token_ids[: _last_reply_start(episode)] if token >= 0]
            with contextlib.suppress(ValueError, TypeError):  # The model may write a call that is not well formed.
                if message := tokenizer.parse_response(tokens, prefix=prefix):
                    content = str(message.get("content") or "")
                    return {**message, "content": content.removesuffix(tokenizer.eos_token or "")}
        return None

    def _decoded(self, tokens: list[int]) -> str:
        assert self._text
        spoken = tokens[:-1] if tokens and self._text.stops(tokens[-1]) else tokens
        return str(self._text.tokenizer.decode([token for token in spoken if token >= 0], skip_special_tokens=True))


def _last_reply_start(episode: Episode) -> int:
    return episode.exchanges[-2].resume if len(episode.exchanges) > 1 else episode.response_start


def _last_reply(episode: Episode) -> list[int]:
    end = episode.exchanges[-1].end if episode.exchanges else len(episode.token_ids)
    return episode.token_ids[_last_reply_start(episode) : end]
