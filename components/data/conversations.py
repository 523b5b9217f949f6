"""The replies of a whole conversation, as supervised training reads them."""

from dataclasses import replace
from typing import Any

from components.data.cells import UnfitRow, column
from components.data.nesting import load_json
from components.data.values import BadValue, reply_text
from components.types import Message, Task

_ROLES = ("system", "developer", "user", "assistant", "tool")


def replies_in(task: Task) -> list[tuple[Task, str | Message]]:
    """Each after the prompt that it answers. One that calls a tool stays a message, for the chat template to write."""
    assert isinstance(task.prompt, list)
    if unknown := [message["role"] for message in task.prompt if message["role"] not in _ROLES]:
        raise UnfitRow(f"the role {unknown[0]!r} is none of {', '.join(_ROLES)}")
    last: Message = {"role": "assistant", "content": task.solution or "", "tool_calls": task.columns.get("tool_calls")}
    if not (last["content"].strip() or last["tool_calls"]):
        raise UnfitRow("it does not end with a reply that has text")
    if "reply_weight" in task.columns:
        last["weight"] = task.columns["reply_weight"]
    *messages, last = map(_with_plain_calls, [*task.prompt, last])
    task = replace(task, prompt=messages, tools=_parsed(column(task, "tools") or [], list, "`tools`"))
    earlier = [
        (task.before(place), message)
        for place, message in enumerate(messages)
        if place and message["role"] == "assistant" and messages[place - 1]["role"] != "assistant"
    ]
    trained = [(asked, each) for asked, each in [*earlier, (task, last)] if _is_trained(each)]
    try:
        found = [(asked, each if "tool_calls" in each else reply_text(each)) for asked, each in trained]
    except BadValue as problem:
        raise UnfitRow(f"it {problem}") from None
    if not any(reply for _, reply in found):
        raise UnfitRow("each of its replies has the weight 0")
    return [(asked, reply) for asked, reply in found if reply]


def _is_trained(reply: Message) -> bool:
    """In OpenAI's layout, a reply with the weight 0 is only read."""
    if (weight := reply.get("weight", 1)) not in (0, 1):
        raise UnfitRow(f"a reply has the weight {weight!r:.40}, which is neither 0 nor 1")
    return bool(weight)


def _with_plain_calls(message: Message) -> Message:
    """Templates take arguments as an object, where OpenAI's layout has text."""
    calls = []
    for call in _parsed(message.get("tool_calls") or [], list, "`tool_calls`"):
        function = call.get("function", call) if isinstance(call, dict) else None
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise UnfitRow("a tool call has no name")
        arguments = _parsed(function.get("arguments") or {}, dict, "a call's arguments")
        known = {"id": call["id"]} if call.get("id") else {}
        calls.append({"type": "function", "function": {"name": function["name"], "arguments": arguments}, **known})
    return {key: value for key, value in message.items() if key != "tool_calls"} | (
        {"tool_calls": calls} if calls else {}
    )


def _parsed(value: Any, kind: type, name: str) -> Any:
    try:
        value = load_json(value) if isinstance(value, str) else value
    except ValueError as error:
        raise UnfitRow(f"{name} is not valid JSON ({error})") from None
    if not isinstance(value, kind):
        raise UnfitRow(f"{name} should be a JSON {'list' if kind is list else 'object'}")
    return value
