"""Tool calls written as JSON in `<tool_call>` tags."""

import json
from dataclasses import dataclass
from typing import Any

from components.rewards.answers.blocks import tagged


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]


def calls_in(text: str) -> list[ToolCall]:
    """Raises `ValueError` for a block that is not closed or holds anything but calls."""
    blocks = tagged(text, "tool_call")
    if len(blocks) != text.count("<tool_call>"):
        raise ValueError("a <tool_call> is not closed")
    return [call for block in blocks for call in read_calls(block)]


def read_calls(text: str, between: str = "") -> list[ToolCall]:
    """From JSON objects one after another, or lists of them. `between` may part them."""
    calls: list[ToolCall] = []
    rest = text.strip()
    while rest:
        try:
            value, end = json.JSONDecoder().raw_decode(rest)
            calls += map(_as_call, value if isinstance(value, list) else [value])
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        rest = rest[end:].lstrip().removeprefix(between).lstrip()
    return calls


def _as_call(value: Any) -> ToolCall:
    call = value.get("function", value) if isinstance(value, dict) else None
    if not isinstance(call, dict) or not isinstance(call.get("name"), str):
        raise ValueError("a call needs a name")
    arguments = call.get("arguments", call.get("parameters", {}))
    arguments = json.loads(arguments) if isinstance(arguments, str) and arguments[:1] == "{" else arguments
    if not isinstance(arguments, dict):
        raise ValueError("a call's arguments have to be an object")
    return ToolCall(call["name"], arguments)


def same_json(first: Any, second: Any) -> bool:
    """As `==`, except that true is not 1."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same_json(item, second[key]) for key, item in first.items())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same_json, first, second))
    return isinstance(first, bool) == isinstance(second, bool) and bool(first == second)
