"""What a chat template knows of tools, found by rendering made-up dialogues."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from components.errors import DataError
from components.models.chat.chat_template import ARGUMENT, CALL, QUESTION, RESULT, TOOL, VALUE, calling
from components.models.chat.given_replies import encode_reply, write_reply
from components.models.chat.prompts import PromptFormat
from components.rewards.answers.tool_calls import ToolCall
from components.tools.formats import READERS, Reader
from components.tools.learned_formats import declared_reader, inferred_readers
from components.tools.signatures import Signature
from components.types import Message, Task
from components.utils.thinking import without_thinking

_ARGUMENTS = {"count": 3, ARGUMENT: VALUE}
_PARAMETERS = {"count": {"type": "integer", "description": "A"}, ARGUMENT: {"type": "string", "description": "B"}}
_PROBE = Signature(TOOL, RESULT, {"type": "object", "properties": _PARAMETERS, "required": [ARGUMENT]})
_REQUESTS = {"qwen_xml": r"<tool_call>\s*<function=", "hermes": r"""<tool_call>\s*\{\s*["']name"""}
"""How a template that cannot write a call, such as SmolLM3's, may ask for one."""


@dataclass(frozen=True)
class CallFormat:
    name: str
    """One of `env.format`, or `template` for a format that has no name."""
    read: Reader


def offers_tools(text: PromptFormat) -> bool:
    return RESULT in _offer(text)


@functools.lru_cache(maxsize=4)
def native_format(text: PromptFormat) -> CallFormat | None:
    """The format that reads back a call which the template wrote, or else the one that it asks for."""
    written, expected = _as_sampled(text, calling((TOOL, _ARGUMENTS))), [ToolCall(TOOL, _ARGUMENTS)]
    if written and (fit := [each for each in _formats(text) if each.read(written, {TOOL: _PROBE}) == expected]):
        return fit[0]
    name = next((name for name, request in _REQUESTS.items() if re.search(request, written or _offer(text))), None)
    return CallFormat(name, READERS[name]) if name else None


def as_message(text: PromptFormat, reply: str) -> Message | None:
    """A reply as a message with its calls in `tool_calls`, for a template that writes results only after those."""
    native = native_format(text)
    if not (text.template and native):
        return None
    attempts = native.read(without_thinking(reply), {})
    if not (calls := [(each.name, each.arguments) for each in attempts if isinstance(each, ToolCall)]):
        return None
    reasoning, _ = text.template.split_reasoning({"role": "assistant", "content": reply})
    return calling(*calls) | ({"reasoning_content": reasoning} if reasoning else {})


def has_system_role(text: PromptFormat) -> bool:
    try:
        return RESULT in text.render(Task("a dialogue", [{"role": "system", "content": RESULT}, QUESTION]))
    except DataError:
        return False


def _formats(text: PromptFormat) -> Iterator[CallFormat]:
    """Yield the formats to try.

    The named ones come first, since they best explain what is wrong with a malformed call.
    """
    yield from (CallFormat(name, read) for name, read in READERS.items())
    if declared := declared_reader(text.tokenizer, text.tokenizer.decode([text.call_end_token])):
        yield CallFormat("template", declared)
    yield from (CallFormat("template", read) for read in inferred_readers(_as_sampled(text, CALL)))


def _as_sampled(text: PromptFormat, reply: Message) -> str:
    """What an environment reads of that reply."""
    try:
        _, tokens = encode_reply(text, write_reply(text, Task("a dialogue", [QUESTION], tools=[_PROBE.schema]), reply))
    except DataError:
        return ""
    return without_thinking(text.decode(tokens))


def _offer(text: PromptFormat) -> str:
    return text.template.probe(QUESTION, tools=[_PROBE.schema], is_over=False) if text.template else ""
