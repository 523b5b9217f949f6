"""The tokens that a chat template puts between one reply and the next."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from components.errors import DataError
from components.models.chat.chat_template import (
    ANSWER,
    ARGUMENT,
    CALL,
    CALL_RESULT,
    QUESTION,
    RESULT,
    SAID,
    THOUGHT,
    VALUE,
    calling,
)
from components.models.chat.prompts import PromptFormat
from components.types import Exchange, Message, Task


class DialogueFormat:
    """`as_message` turns a reply that called tools into a message with `tool_calls`, where they can be read."""

    def __init__(self, text: PromptFormat, as_message: Callable[[str], Message | None] = lambda reply: None) -> None:
        self.text = text
        self._as_message = as_message

    def between(self, observation: Sequence[Message], *, after_stop: bool) -> list[int]:
        """Return the tokens between the end of a reply and the start of the next.

        They are cut from a made-up dialogue, so that the real history is never encoded again.
        """
        if "role" not in observation[0]:
            return self.text.tokens(observation[0]["content"])
        if observation[0]["role"] == "tool" and self._results_follow_calls:
            return self._after_calls(observation, after_stop=after_stop)
        _, found, after = self._render([QUESTION, ANSWER, *self.with_known_roles(observation)]).partition(SAID)
        if not found:
            raise DataError("The chat template drops earlier replies, so it cannot hold a dialogue. Set another.")
        tokens = self.text.tokens(after)
        end = next((place for place, token in enumerate(tokens[:2]) if self.text.stops(token)), -1)
        if end < 0 and self._ends_last_reply_otherwise:
            end = 0
        return tokens[end + 1 :] if after_stop else tokens

    def whole(self, task: Task, exchanges: Sequence[Exchange]) -> list[int]:
        """The dialogue as the template would give it to a deployed model."""
        messages = task.messages
        reply = ""
        for exchange in exchanges:
            reply += exchange.action
            if "role" not in exchange.observation[0]:
                reply += exchange.observed
                continue
            is_result = exchange.observation[0]["role"] == "tool" and not self._knows_tool_role
            if is_result and self._results_follow_calls and (message := self._as_message(reply)):
                messages += [_answered_by(message, exchange.observation), *exchange.observation]
            else:
                messages += [{"role": "assistant", "content": reply}, *self.with_known_roles(exchange.observation)]
            reply = ""
        return self.text.encode([replace(task, prompt=messages)])[0]

    @functools.cached_property
    def rewrites_history(self) -> bool:
        markers = self.text.thinking
        reply = f"{markers.opening}\n{THOUGHT}\n{markers.closing}{markers.answer_header}\n\n{SAID}"
        sampled = self._render([QUESTION]) + self.text.as_response(reply)
        later = self._render([QUESTION, {"role": "assistant", "content": reply}, QUESTION])
        return not "".join(later.split()).startswith("".join(sampled.split()))

    def _after_calls(self, results: Sequence[Message], *, after_stop: bool) -> list[int]:
        names = [each.get("name", "unknown") for each in results if each["role"] == "tool"]
        called = _answered_by(calling(*((name, {ARGUMENT: VALUE}) for name in names)), results)
        try:
            text = self._render([QUESTION, called, *results])
        except DataError:  # Some templates take only one call in a reply.
            text = self._render([QUESTION, called | {"tool_calls": called["tool_calls"][:1]}, *results])
        tokens = self.text.tokens(text.partition(VALUE)[2])
        end = next(place for place, token in enumerate(tokens) if self.text.stops(token))
        return tokens[end + after_stop :]

    @functools.cached_property
    def _results_follow_calls(self) -> bool:
        """Whether the template writes a call, then a stop token, then the result."""
        text = self.text.template.probe(QUESTION, CALL, CALL_RESULT, is_over=False) if self.text.template else ""
        between, found, _ = text.partition(VALUE)[2].partition(RESULT)
        return bool(found) and any(map(self.text.stops, self.text.tokens(between)))

    @functools.cached_property
    def _ends_last_reply_otherwise(self) -> bool:
        """Whether a stop token takes the place of the token that ends earlier replies, as gpt-oss's does."""
        if not self.text.template:
            return False
        last, earlier = (
            self.text.tokens(self.text.template.probe(QUESTION, ANSWER, *more).partition(SAID)[2])[:1]
            for more in ((), (QUESTION,))
        )
        return any(map(self.text.stops, last)) and set(earlier) <= self.text.tokenizer.added_tokens_decoder.keys()

    @functools.cached_property
    def _knows_tool_role(self) -> bool:
        try:
            return RESULT in self._render([QUESTION, ANSWER, CALL_RESULT])
        except DataError:
            return False

    def with_known_roles(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Where the template has no role for tools, their results join the user's message next to them."""
        if self._knows_tool_role or all(message["role"] != "tool" for message in messages):
            return messages
        known: list[Message] = []
        for is_outside, run in itertools.groupby(messages, key=lambda message: message["role"] in ("user", "tool")):
            own = list(run)
            known += [{"role": "user", "content": "\n".join(each["content"] for each in own)}] if is_outside else own
        return known

    def _render(self, messages: list[Message]) -> str:
        return self.text.render(Task("a dialogue", messages))


def _answered_by(reply: Message, results: Sequence[Message]) -> Message:
    """The reply with the ids on its calls by which the results refer to them."""
    ids = [each.get("tool_call_id") for each in results if each["role"] == "tool"]
    calls = [call | ({"id": own} if own else {}) for call, own in zip(reply["tool_calls"], ids, strict=False)]
    return reply | {"tool_calls": calls + reply["tool_calls"][len(calls) :]}
