"""From an agent's messages to token ids, and from a sampled reply to the message that the agent gets."""

import functools
import json
import re
from collections.abc import Sequence
from typing import Any

from components.envs.agents.api import ChatCall
from components.models.chat.chat_template import call_id
from components.models.chat.dialogue import DialogueFormat
from components.rewards.answers.tool_calls import ToolCall
from components.tools.formats import Signatures
from components.tools.signatures import Signature
from components.tools.tool_prompt import Convention, ToolPrompt, by_messages
from components.types import Message, Task
from components.utils.thinking import LONGEST_OPENING, thinking_opened_by, without_thinking

_CALL_OPENING = re.compile(r"<\|?tool_call\|?>|\[TOOL_CALLS\]")


class ChatFormat:
    def __init__(self, dialogue: DialogueFormat) -> None:
        self.dialogue, self.text = dialogue, dialogue.text
        self._for_tools = functools.lru_cache(maxsize=64)(self._describe_tools)
        template = self.text.template
        self._reasons = bool(template and (template.writes_reasoning(beside_calls=False) or self.text.thinking_opening))

    def messages(self, call: ChatCall) -> list[Message]:
        """Special tokens in what the policy did not write are broken up, and each tool's result gets its name."""
        messages: list[Message] = []
        names: dict[str | None, str] = {}
        for message in (each.plain() for each in call.messages):
            names |= {each["id"]: each["function"]["name"] for each in message.get("tool_calls", ())}
            if message["role"] == "tool":
                name = names.get(message.get("tool_call_id"))
                message["name"] = name if name in call.signatures else "unknown"
            if message["role"] != "assistant":
                message["content"] = self.text.as_plain_text(message["content"])
            messages.append(message)
        return messages

    def render(self, messages: Sequence[Message], signatures: Signatures) -> str:
        """The whole conversation. Tools that the template cannot offer or write are put into the messages' text."""
        convention, prompt = self._tools(signatures)
        if not (convention.schemas and self.text.template and self.text.template.writes_calls):
            messages = self.dialogue.with_known_roles([_with_calls_as_text(each) for each in messages])
        task = Task("the request", list(messages), tools=convention.schemas)
        return self.text.render(Task(task.id, (signatures and prompt.before(task)) or task.prompt, tools=task.tools))

    def reply(self, call: ChatCall, context: Sequence[int], said: str, first_id: int) -> tuple[Message, int]:
        """The assistant's message, and how many calls in it were malformed. With any such, all stay text."""
        message: Message = {"role": "assistant", "content": said}
        if self._reasons and self.text.template:
            whole = thinking_opened_by(self.text.decode(context[-LONGEST_OPENING:])) + said
            reasoning, rest = self.text.template.split_reasoning({"role": "assistant", "content": whole})
            if rest == whole and not without_thinking(whole).strip():  # It was cut off while thinking.
                reasoning, rest = said, ""
            message |= {"content": rest} | ({"reasoning_content": reasoning} if reasoning else {})
        if not (signatures := call.signatures) or call.tool_choice == "none":
            return message, 0
        attempts = self._tools(signatures)[0].read(without_thinking(message["content"]), signatures)
        calls = [each for each in attempts if isinstance(each, ToolCall)]
        if not calls or len(calls) < len(attempts):
            return message, len(attempts) - len(calls)
        before, *after = _CALL_OPENING.split(message["content"], maxsplit=1)
        listed = [_listed(each, call_id(number)) for number, each in enumerate(calls, first_id)]
        return message | {"content": (after and before.strip()) or None, "tool_calls": listed}, 0

    def _tools(self, signatures: Signatures) -> tuple[Convention, ToolPrompt]:
        return self._for_tools(json.dumps([each.schema["function"] for each in signatures.values()]))

    def _describe_tools(self, listed: str) -> tuple[Convention, ToolPrompt]:
        convention = by_messages({each["name"]: Signature(**each) for each in json.loads(listed)}, "auto", self.text)
        return convention, ToolPrompt(convention.usage.replace("{tools}", convention.listing), (), self.text)


def is_same_reply(given: Message, returned: Message) -> bool:
    """Whether an agent's history holds the reply that it got. Clients drop reasoning, and write JSON anew."""

    def essence(message: Message) -> tuple[Any, ...]:
        calls = (each["function"] for each in message.get("tool_calls", ()))
        listed = [(each["name"], _parsed(each["arguments"])) for each in calls]
        return message["role"], (message["content"] or "").strip(), listed

    reasoning = given.get("reasoning_content")
    return essence(given) == essence(returned) and reasoning in (None, returned.get("reasoning_content"))


def _listed(call: ToolCall, identifier: str) -> dict[str, Any]:
    return {
        "id": identifier,
        "type": "function",
        "function": {"name": call.name, "arguments": json.dumps(call.arguments, default=str)},
    }


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments


def _with_calls_as_text(message: Message) -> Message:
    calls = (each["function"] for each in message.get("tool_calls", ()))
    written = (json.dumps({"name": each["name"], "arguments": _parsed(each["arguments"])}) for each in calls)
    parts = [message["content"], *(f"<tool_call>\n{each}\n</tool_call>" for each in written)]
    return {key: value for key, value in message.items() if key != "tool_calls"} | {
        "content": "\n".join(filter(None, parts))
    }
