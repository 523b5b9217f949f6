"""The tokens that a chat template puts between one reply and the next."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from components.errors import DataError
from components.models.prompts import PromptFormat
from components.thinking import OPEN_THINK, opens_think
from components.types import Exchange, Message, Task

_QUESTION: Message = {"role": "user", "content": "Hello"}
_REPLY, _RESULT = "Goodbye7391", "Result2846"


class DialogueFormat:
    def __init__(self, text: PromptFormat) -> None:
        self.text = text
        self.opens_think = opens_think(self._render([_QUESTION]))

    def between(self, observation: Sequence[Message], *, after_stop: bool) -> list[int]:
        """From the end of a reply to the start of the next. They are cut from a made-up dialogue, so history stays."""
        if "role" not in observation[0]:
            return self.text.tokens(observation[0]["content"])
        dialogue = [_QUESTION, {"role": "assistant", "content": _REPLY}, *self._with_known_roles(observation)]
        _, found, after = self._render(dialogue).partition(_REPLY)
        if not found:
            raise DataError("The chat template drops earlier replies, so it cannot hold a dialogue. Set another.")
        tokens = self.text.tokens(after)
        end = next((place for place, token in enumerate(tokens[:2]) if self.text.stops(token)), -1)
        return tokens[end + 1 :] if after_stop else tokens

    def whole(self, task: Task, exchanges: Sequence[Exchange]) -> list[int]:
        """The dialogue as the template would give it to a deployed model."""
        messages = task.messages
        reply = ""
        for exchange in exchanges:
            reply += exchange.action
            if "role" in exchange.observation[0]:
                messages += [{"role": "assistant", "content": reply}, *self._with_known_roles(exchange.observation)]
                reply = ""
            else:
                reply += exchange.observed
        return self.text.encode([replace(task, prompt=messages)])[0]

    @functools.cached_property
    def rewrites_history(self) -> bool:
        reply = f"{OPEN_THINK}\nHm.\n</think>\n\n{_REPLY}"
        sampled = self._render([_QUESTION]) + (reply.removeprefix(f"{OPEN_THINK}\n") if self.opens_think else reply)
        later = self._render([_QUESTION, {"role": "assistant", "content": reply}, _QUESTION])
        return not "".join(later.split()).startswith("".join(sampled.split()))

    @functools.cached_property
    def _knows_tool_role(self) -> bool:
        result = {"role": "tool", "content": _RESULT, "name": "probe", "tool_call_id": "call00000"}
        try:
            return _RESULT in self._render([_QUESTION, {"role": "assistant", "content": _REPLY}, result])
        except DataError:
            return False

    def _with_known_roles(self, messages: Sequence[Message]) -> Sequence[Message]:
        if self._knows_tool_role or all(message["role"] != "tool" for message in messages):
            return messages
        return [{"role": "user", "content": "\n".join(message["content"] for message in messages)}]

    def _render(self, messages: list[Message]) -> str:
        return self.text.render(Task("a dialogue", messages))
