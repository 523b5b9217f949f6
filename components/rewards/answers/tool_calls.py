"""Tool calls written as JSON in `<tool_call>` tags."""

import json
import re
from dataclasses import dataclass
from typing import Any

from components.data.nesting import TOO_DEEP, is_too_deep, load_json
from components.rewards.answers.blocks import tagged

LONGEST_CALL = 100_000
"""The most characters of one tool call."""


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]


def calls_in(text: str) -> list[ToolCall]:
    """Parse the text's tool calls. Raises `ValueError` for a block that is not closed or holds anything but calls."""
    blocks = tagged(text, "tool_call")
    if len(blocks) != text.count("<tool_call>"):
        raise ValueError("a <tool_call> is not closed")
    return [call for block in blocks for call in read_calls(block)]


def read_calls(text: str, between: str = "") -> list[ToolCall]:
    """Parse tool calls from consecutive JSON objects, or lists of them. `between` may separate them."""
    check_length(text)
    calls: list[ToolCall] = []
    gap = re.compile(rf"\s*(?:{re.escape(between)}\s*)?")
    position = len(text) - len(text.lstrip())
    while position < len(text):
        try:
            value, position = json.JSONDecoder().raw_decode(text, position)
        except RecursionError:
            raise ValueError(TOO_DEEP) from None
        calls += map(_as_call, value if isinstance(value, list) else [value])
        position = skipped.end() if (skipped := gap.match(text, position)) else position
    return calls


def check_length(text: str) -> None:
    if len(text) > LONGEST_CALL:
        raise ValueError(f"it has more than {LONGEST_CALL} characters")


def _as_call(value: Any) -> ToolCall:
    call = value.get("function", value) if isinstance(value, dict) else None
    if not isinstance(call, dict) or not isinstance(call.get("name"), str):
        raise ValueError("a call needs a name")
    arguments = call.get("arguments", call.get("parameters", {}))
    arguments = load_json(arguments) if isinstance(arguments, str) and arguments[:1] == "{" else arguments
    if not isinstance(arguments, dict):
        raise ValueError("a call's arguments have to be an object")
    if is_too_deep(arguments):
        raise ValueError(TOO_DEEP)
    return ToolCall(call["name"], arguments)


def same_json(first: Any, second: Any) -> bool:
    """As `==`, except that true is not 1."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same_json(item, second[key]) for key, item in first.items())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same_json, first, second))
    return isinstance(first, bool) == isinstance(second, bool) and bool(first == second)
