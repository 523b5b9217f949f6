"""What a chat template knows of tools, found by rendering made-up dialogues."""

import re
from collections.abc import Sequence
from typing import Any

from components.errors import DataError
from components.models.prompts import PromptFormat
from components.tools.signatures import Signature
from components.types import Message, Task

_MARK = "Probe5183"
_PROBE = Signature(
    "probe",
    _MARK,
    {"type": "object", "properties": {"key": {"type": "string", "description": "A"}}, "required": ["key"]},
)
_QUESTION: Message = {"role": "user", "content": "Hello"}
_SIGNS = {
    "qwen_xml": r"<tool_call>\s*<function=",
    "mistral": r"\[TOOL_CALLS\]",
    "hermes": r"<tool_call>\s*\{",
    "llama": r'\{"name": "probe", "parameters"',
}


def call_id(number: int) -> str:
    """Mistral's templates take nine letters and digits, and nothing else."""
    return f"call{number % 100_000:05d}"


def offers_tools(text: PromptFormat) -> bool:
    return _MARK in _rendered(text, [_QUESTION], [_PROBE.schema])


def native_format(text: PromptFormat) -> str | None:
    """The format in which the template writes a call or asks for one, if it is a known one."""
    call = {"id": call_id(0), "type": "function", "function": {"name": "probe", "arguments": {"key": "value"}}}
    called: list[Message] = [
        _QUESTION,
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": "Done", "name": "probe", "tool_call_id": call_id(0)},
    ]
    shown = "".join(_rendered(text, messages, [_PROBE.schema]) for messages in (called, [_QUESTION]))
    return next((name for name, sign in _SIGNS.items() if re.search(sign, shown)), None)


def has_system_role(text: PromptFormat) -> bool:
    return _MARK in _rendered(text, [{"role": "system", "content": _MARK}, _QUESTION])


def _rendered(text: PromptFormat, messages: list[Message], tools: Sequence[dict[str, Any]] = ()) -> str:
    try:
        return text.render(Task("a dialogue", messages, tools=tools))
    except DataError:
        return ""
