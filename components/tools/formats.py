"""The ways in which models write tool calls. A reader returns nothing for a reply that attempts no call."""

import contextlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from components.data.nesting import TOO_DEEP, is_too_deep
from components.data.values import json_or_python
from components.rewards.answers.tool_calls import ToolCall, check_length, read_calls
from components.tools.signatures import Signature


@dataclass(frozen=True)
class Unreadable:
    """An attempt at a tool call that could not be parsed."""

    reason: str
    is_complete: bool = True
    """Whether it was written to its end."""


Attempt = ToolCall | Unreadable
Signatures = Mapping[str, Signature]
Reader = Callable[[str, Signatures], list[Attempt]]

_LLAMA_CALL = re.compile(r'\s*(?:<\|python_tag\|>|(?=[\[{].*?"(?:parameters|arguments)"\s*:))', re.DOTALL)
_MISTRAL_NAME = re.compile(r"\s*([\w.-]+)(?:\[CALL_ID\]\w*)?(?:\[ARGS\])?\s*(?=\{)")
_XML_FUNCTION = re.compile(r"\s*<function=([^<>\n]+)>(.*)</function>\s*", re.DOTALL)


def hermes(reply: str, signatures: Signatures) -> list[Attempt]:
    """`<tool_call>{"name": …, "arguments": …}</tool_call>`, as Qwen writes it too."""
    return _in_blocks(reply, read_calls)


def llama(reply: str, signatures: Signatures) -> list[Attempt]:
    """The whole reply is `{"name": …, "parameters": …}`, or several of them."""
    start = _LLAMA_CALL.match(reply)
    return attempted(lambda text: read_calls(text, ";"), reply[start.end() :], is_closed=False) if start else []


def mistral(reply: str, signatures: Signatures) -> list[Attempt]:
    """`[TOOL_CALLS]` and a JSON list, or `[TOOL_CALLS]name[ARGS]{…}` for each call."""

    def read(text: str) -> list[ToolCall]:
        name = _MISTRAL_NAME.match(text)
        return [ToolCall(name[1], json.loads(text[name.end() :]))] if name else read_calls(text)

    return [each for text in reply.split("[TOOL_CALLS]")[1:] for each in attempted(read, text, is_closed=False)]


def qwen_xml(reply: str, signatures: Signatures) -> list[Attempt]:
    """Qwen3-Coder's `<tool_call><function=name><parameter=key>value</parameter></function></tool_call>`."""

    def read(block: str) -> list[ToolCall]:
        if not (function := _XML_FUNCTION.fullmatch(block)) or "<function=" in function[2]:
            raise ValueError("it needs one <function=NAME> and its </function>")
        name, arguments = function[1].strip(), {}
        for piece in function[2].split("<parameter=")[1:]:
            key, _, rest = piece.partition(">")
            text, closed, _ = rest.partition("</parameter>")
            if not closed:
                raise ValueError("a <parameter> is not closed")
            arguments[key] = as_argument(text.removeprefix("\n").removesuffix("\n"), key, signatures.get(name))
        return [ToolCall(name, arguments)]

    return _in_blocks(reply, read)


READERS: dict[str, Reader] = {"hermes": hermes, "llama": llama, "mistral": mistral, "qwen_xml": qwen_xml}


def as_argument(text: str, parameter: str, signature: Signature | None) -> Any:
    """Convert bare text to the type that the schema gives the parameter.

    Text that does not convert is left to the tool.

    Some templates write values as JSON does, and others as Python does: `True`, `None`, `['a']`.
    """
    if signature and signature.takes_text(parameter):
        return None if text in ("None", "null") and signature.takes_null(parameter) else text
    try:
        return json.loads(text)
    except ValueError:
        with contextlib.suppress(ValueError):
            return json_or_python(text)
    return text


def attempted(read: Callable[[str], list[ToolCall]], text: str, *, is_closed: bool = True) -> list[Attempt]:
    """Parse one call's text with `read`, within the size limits.

    Without closing tags, one that fails counts as incomplete.
    """
    try:
        check_length(text)
        if not (calls := read(text)):
            raise ValueError("it is empty")
        for call in calls:
            if is_too_deep(call.arguments):
                raise ValueError(TOO_DEEP)
            json.dumps(vars(call), ensure_ascii=False, allow_nan=False).encode()  # Or it could break a connection.
    except RecursionError:
        return [Unreadable(TOO_DEEP, is_closed)]
    except UnicodeError:
        return [Unreadable("it holds half a character", is_closed)]
    except ValueError as error:
        return [Unreadable(str(error), is_closed)]
    return list(calls)


def _in_blocks(reply: str, read: Callable[[str], list[ToolCall]]) -> list[Attempt]:
    attempts: list[Attempt] = []
    for piece in reply.split("<tool_call>")[1:]:
        block, closed, _ = piece.partition("</tool_call>")
        attempts += attempted(read, block) if closed else [Unreadable("</tool_call> is missing", is_complete=False)]
    return attempts
