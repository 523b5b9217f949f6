"""Chat messages in the one form that chat templates read, from the forms in which data sets hold them."""

from collections.abc import Mapping, Sequence
from typing import Any

from components.data.cells import UnfitRow
from components.data.values import THINKING_PARTS, BadValue, as_prompt, json_or_python, reply_text
from components.types import Message

ROLES = ("system", "developer", "user", "assistant", "tool")
REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
"""The names under which data sets and chat templates keep a reply's reasoning."""

Tools = Sequence[Mapping[str, Any]]

_RESULT_ROLES = ("observation", "function", "function_response", "tool_response", "ipython")
_CALL_ROLES = ("function_call", "tool_call")


def read_tools(cell: Any, *, pads_fields: bool = False) -> list[Mapping[str, Any]]:
    """The JSON schemas in a `tools` cell. A cell that holds something else, such as a list of names, gives none."""
    if isinstance(cell, str) and not (cell.lstrip().startswith(("[", "{")) and "{" in cell):
        return []
    listed = _parsed(cell, "`tools`")
    listed = listed if isinstance(listed, list) else [listed]
    tools = [_parsed(tool, "`tools`") if str(tool).lstrip().startswith("{") else tool for tool in listed]
    if not all(isinstance(tool, dict) and ("function" in tool or "name" in tool) for tool in tools):
        return []
    # Null is a value in a schema only under these keys. Elsewhere it is padding, which survives an export to JSON.
    return list(_without_nulls(tools, but=() if pads_fields else ("default", "const")))


def read_messages(cell: Any, tools: Tools = (), *, pads_fields: bool = False) -> list[Message] | str:
    """A cell's messages with standard roles and calls, or its text if it holds no messages."""
    try:
        read = as_prompt(cell)
    except BadValue as problem:
        raise UnfitRow(f"it {problem}") from None
    return read if isinstance(read, str) else with_standard_calls(read, tools, pads_fields=pads_fields)


def with_standard_calls(messages: Sequence[Message], tools: Tools = (), *, pads_fields: bool = False) -> list[Message]:
    """ShareGPT's and OpenAI's older layouts of calls and results become `tool_calls` and the role `tool`."""
    standard = []
    for message in messages:
        role, calls = message["role"], message.get("tool_calls") or message.get("function_call")
        if role in _CALL_ROLES:
            message, calls = message | {"role": "assistant", "content": ""}, calls or message["content"]
        elif role in _RESULT_ROLES:
            message = message | {"role": "tool"}
        # Some templates take an empty list of calls for a call.
        message = {key: value for key, value in message.items() if key not in ("tool_calls", "function_call")}
        if calls := _parsed(calls, "`tool_calls`") if calls else None:
            listed = calls if isinstance(calls, list) else [calls]
            message["tool_calls"] = [_standard_call(call, tools, pads_fields) for call in listed]
        standard.append(message)
    return standard


def arguments_of(call: Mapping[str, Any]) -> dict[str, Any]:
    """A standard call's arguments as an object. OpenAI's layout holds them as JSON text."""
    arguments = _parsed(call["function"].get("arguments") or {}, "a call's arguments")
    if not isinstance(arguments, dict):
        raise UnfitRow("a call's arguments should be a JSON object")
    return arguments


def reasoning_and_text(reply: Message) -> tuple[str, str]:
    """The reasoning that a reply holds in a field or in parts of its own, and the rest of its content as text."""
    thoughts = [reply[name] for name in REASONING_FIELDS if isinstance(reply.get(name), str) and reply[name].strip()]
    content = reply.get("content") or ""
    if isinstance(content, list):
        parts = [part for part in content if isinstance(part, dict) and part.get("type") in THINKING_PARTS]
        inner = (part.get(part["type"]) or part.get("text") or "" for part in parts)
        thoughts += [_text(each) for each in inner]
        content = [part for part in content if part not in parts]
    return "\n".join(dict.fromkeys(thoughts)), _text(content)


def _text(content: Any) -> str:
    try:
        return reply_text({"content": content})
    except BadValue as problem:
        raise UnfitRow(f"it {problem}") from None


def _standard_call(call: Any, tools: Tools, pads_fields: bool) -> dict[str, Any]:
    function = (call.get("function") or call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise UnfitRow("a tool call has no name")
    name, arguments = function["name"], function.get("arguments") or function.get("parameters") or {}
    if isinstance(arguments, dict):
        arguments = _without_padding(arguments, _parameters(tools, name), pads_fields)
    standard = {"type": "function", "function": {"name": name, "arguments": arguments}}
    arguments_of(standard)
    return standard | ({"id": call["id"]} if call.get("id") else {})


def _parameters(tools: Tools, name: str) -> Mapping[str, Any] | None:
    """The schema of each of a tool's parameters, where the row offers that tool."""
    for tool in tools:
        function = tool.get("function", tool)
        if isinstance(function, dict) and function.get("name") == name:
            parameters = function.get("parameters")
            found = parameters.get("properties", parameters) if isinstance(parameters, dict) else {}
            return found if isinstance(found, dict) else {}
    return None


def _without_padding(arguments: dict[str, Any], parameters: Mapping[str, Any] | None, pads_fields: bool) -> Any:
    """Arrow gives each call every argument that any call has, as null, and makes 3 a float beside another's 2.5."""
    if not pads_fields:
        return {
            name: value
            for name, value in arguments.items()
            if value is not None or parameters is None or name in parameters
        }
    kept = _without_nulls(arguments)
    for name, schema in (parameters or {}).items():
        is_integer = isinstance(schema, dict) and schema.get("type") == "integer"
        if is_integer and isinstance(kept.get(name), float) and kept[name].is_integer():
            kept[name] = int(kept[name])
    return kept


def _without_nulls(value: Any, but: Sequence[str] = ()) -> Any:
    if isinstance(value, list):
        return [_without_nulls(item, but) for item in value]
    if isinstance(value, dict):
        return {key: _without_nulls(item, but) for key, item in value.items() if item is not None or key in but}
    return value


def _parsed(value: Any, name: str) -> Any:
    try:
        return json_or_python(value) if isinstance(value, str) else value
    except ValueError as error:
        raise UnfitRow(f"{name} is not valid JSON ({error})") from None
