"""One agent's calls: the tokens that the policy read and sampled in each, and the episode that they make."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from components.engines.base import Completion
from components.envs.agents.api import ApiError, Call, ChatCall, Choice, TextCall
from components.envs.agents.chat import ChatFormat, is_same_reply
from components.errors import DataError
from components.types import Author, Episode, Exchange, Message, Task


@dataclass(frozen=True)
class Context:
    """What the policy reads for one call."""

    call: Call
    tokens: list[int]
    messages: Sequence[Message]
    """A plain prompt is one message."""
    added: Sequence[Message]
    """Those that follow the reply that it extends, or else all."""


@dataclass(eq=False)
class Reply:
    context: Context
    number: int
    """Its place among the episode's replies."""
    sampled: Completion = field(init=False)
    said: str = ""
    choice: Choice = field(init=False)
    malformed_calls: int = 0
    is_as_sampled: bool = True
    """Whether the agent got all of its text. It does not get a stop string."""


class Transcript:
    def __init__(self, chat: ChatFormat, longest: int, *, extends: bool) -> None:
        """`longest` is the most tokens of a context and its reply. Without `extends`, each call is encoded anew."""
        self._chat, self._text, self._longest, self._extends = chat, chat.text, longest, extends
        self._replies: list[Reply] = []
        """Those that reached the agent, by their number."""

    @property
    def length(self) -> int:
        return sum(len(reply.sampled.tokens) for reply in self._replies)

    @property
    def last_text(self) -> str:
        return self._replies[-1].choice.message["content"] or "" if self._replies else ""

    def context(self, call: Call) -> Context:
        """Raises `ApiError` for a call that the model cannot read."""
        try:
            context = self._of_chat(call) if isinstance(call, ChatCall) else self._of_text(call)  # type: ignore[arg-type]
        except DataError as error:
            raise ApiError(str(error), "invalid_value", "messages") from None
        if not context.tokens:
            raise ApiError("The prompt is empty.", "invalid_value", "prompt")
        if len(context.tokens) >= self._longest:
            raise self._too_long(f"{len(context.tokens):,} tokens")
        return context

    def read(self, reply: Reply, sampled: Completion) -> None:
        """Complete the reply with what the engine has sampled for it."""
        call = reply.context.call
        reply.sampled, reply.said = sampled, self._text.decode(sampled.tokens)
        ends = [self._text.response_end(reply.said), *(reply.said.find(string) for string in call.stop)]
        end = min((each for each in ends if each is not None and each >= 0), default=None)
        message: Message = {"role": "assistant", "content": reply.said[:end]}
        if isinstance(call, ChatCall):
            message, reply.malformed_calls = self._chat.reply(
                call, reply.context.tokens, reply.said[:end], 100 * reply.number
            )
        reply.is_as_sampled = end in (None, len(reply.said))
        has_ended = end is not None or self._text.stops(sampled.tokens[-1])
        reason = "tool_calls" if message.get("tool_calls") else "stop" if has_ended else "length"
        reply.choice = Choice(message, reason, len(sampled.tokens))

    def keep(self, replies: Sequence[Reply]) -> None:
        self._replies = sorted([*self._replies, *replies], key=lambda reply: reply.number)

    def episode(self, opened: Episode, temperature: float) -> Episode:
        """Each reply is a turn. One that does not go on from all tokens before it gets its own context."""
        if not self._replies:
            opened.shown = opened.task.prompt
            return opened
        episode = Episode(opened.task, opened.seed, model=opened.model, group=opened.group)
        episode.shown = list(self._replies[0].context.messages)
        for reply in self._replies:
            context, held, sampled = reply.context.tokens, len(episode.token_ids), reply.sampled
            if episode.token_ids != context[:held]:
                episode.contexts[held] = context
            elif len(context) > held:
                episode.append(context[held:], Author.ENVIRONMENT if held else Author.PROMPT)
            episode.append_turn(sampled.tokens, sampled.logprobs, temperature, sampled.versions, sampled.supports)
            episode.add_routes(sampled.routes)
        next_ones = [
            (turn.start, reply.context.added) for turn, reply in zip(episode.turns, self._replies, strict=True)
        ]
        next_ones = [*next_ones[1:], (len(episode.token_ids), ())]
        for turn, reply, (resume, added) in zip(episode.turns, self._replies, next_ones, strict=True):
            calls, failed = len(reply.choice.message.get("tool_calls", ())), reply.malformed_calls
            episode.exchanges.append(
                Exchange(turn.end, resume, reply.said, added, 0.0, not failed, calls + failed, failed)
            )
        return episode

    def _of_chat(self, call: ChatCall) -> Context:
        messages = self._chat.messages(call)
        self._require_room("".join(message["content"] for message in messages))
        if earlier := self._longest_extended(call, messages):
            added, tokens = messages[len(earlier.context.messages) + 1 :], earlier.sampled.tokens
            between = self._chat.dialogue.between(added, after_stop=self._text.stops(tokens[-1]))
            return Context(call, [*earlier.context.tokens, *tokens, *between], messages, added)
        self._require_room(rendered := self._chat.render(messages, call.signatures))
        return Context(call, self._text.encode_rendered([Task("", "")], [rendered])[0], messages, messages)

    def _longest_extended(self, call: ChatCall, messages: list[Message]) -> Reply | None:
        """The earlier reply after which the agent has only added messages of the user or of tools."""
        place = max((index for index, each in enumerate(messages) if each["role"] == "assistant"), default=-1)
        if not (self._extends and 0 < place < len(messages) - 1):
            return None
        for reply in reversed(self._replies):
            earlier = reply.context.call
            is_alike = isinstance(earlier, ChatCall) and earlier.tools == call.tools and reply.is_as_sampled
            has_its_history = is_alike and reply.context.messages == messages[:place]
            if has_its_history and is_same_reply(messages[place], reply.choice.message):
                return reply
        return None

    def _of_text(self, call: TextCall) -> Context:
        if not isinstance(prompt := call.prompt, str):
            if not all(0 <= token < self._text.vocabulary_size for token in prompt):
                raise ApiError("The prompt has a token id that the model does not know.", "invalid_value", "prompt")
            shown = _as_messages(self._text.decode(prompt[: self._longest]))
            return Context(call, prompt, shown, shown)
        self._require_room(prompt)
        for reply in reversed(self._replies if self._extends else []):
            before = reply.context.messages[0]["content"] + reply.said
            if isinstance(reply.context.call, TextCall) and prompt.startswith(before):
                said, rest = reply.sampled.tokens, prompt.removeprefix(before)
                tokens = [*reply.context.tokens, *(said[:-1] if self._text.stops(said[-1]) else said)]
                return Context(call, tokens + self._text.tokens(rest), _as_messages(prompt), _as_messages(rest))
        tokens = self._text.tokenizer(prompt, verbose=False)["input_ids"]
        is_doubled = tokens[:2] == [self._text.tokenizer.bos_token_id] * 2
        return Context(call, tokens[is_doubled:], _as_messages(prompt), _as_messages(prompt))

    def _require_room(self, text: str) -> None:
        if self._text.cannot_fit(text, self._longest):
            raise self._too_long(f"{len(text):,} characters")

    def _too_long(self, size: str) -> ApiError:
        words = f"This model's maximum context length is {self._longest} tokens. However, your messages have {size}."
        return ApiError(words, "context_length_exceeded", "messages")


def _as_messages(prompt: str) -> list[Message]:
    return [{"role": "user", "content": prompt}]
