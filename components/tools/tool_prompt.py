"""What the policy is told about its tools, and how its calls are read."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from components.models.chat.prompts import PromptFormat
from components.tools import templates
from components.tools.formats import READERS, Reader, Signatures
from components.tools.tags import Tags
from components.types import Message, Task
from components.utils.notices import notice

_FORMS = {
    "hermes": '<tool_call>\n{"name": NAME, "arguments": {KEY: VALUE}}\n</tool_call>',
    "llama": '{"name": NAME, "parameters": {KEY: VALUE}}',
    "mistral": '[TOOL_CALLS][{"name": NAME, "arguments": {KEY: VALUE}}]',
    "qwen_xml": "<tool_call>\n<function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n</function>\n</tool_call>",
}
_OFFER = "You can call these tools:\n{tools}\n"


@dataclass(frozen=True)
class Convention:
    read: Reader
    listing: str
    """A description of the tools, one on each line."""
    usage: str
    """The instructions that the prompt needs beyond what the chat template writes."""
    schemas: Sequence[Mapping[str, Any]] = ()
    """The tools' JSON schemas, for the chat template to render."""
    closings: Sequence[str] = ()


def by_tags(signatures: Signatures, chosen: Mapping[str, Sequence[str]]) -> Convention:
    tags = Tags(signatures, chosen)
    listing = "\n".join(map(tags.describe, signatures.values()))
    return Convention(tags, listing, f"{_OFFER}The result follows each call.", closings=tags.closings)


def by_messages(signatures: Signatures, name: str, text: PromptFormat) -> Convention:
    """Return the convention for calls in chat messages.

    The template lists the tools only if it asks for the format that is parsed.
    """
    offers = templates.offers_tools(text)
    native = templates.native_format(text) if offers else None
    if name == "auto" and offers and not native:
        notice(
            f"The tool calls of the chat template ({text.template_name}) cannot be read, so a system prompt asks for "
            "<tool_call> JSON. Choose another with env.format."
        )
    schemas = [signature.schema for signature in signatures.values()]
    listing = "\n".join(json.dumps(schema["function"], ensure_ascii=False) for schema in schemas)
    if native and name in ("auto", native.name):
        return Convention(native.read, listing, "", schemas)
    name = "hermes" if name == "auto" else name
    return Convention(READERS[name], listing, f"{_OFFER}To call one, write:\n{_FORMS[name]}")


class ToolPrompt:
    """Puts the usage text and the solved examples before a task's prompt."""

    def __init__(self, usage: str, examples: Sequence[Sequence[str]], text: PromptFormat) -> None:
        self._usage, self._system_prompt = usage, text.system_prompt
        self._has_system_role = templates.has_system_role(text)
        self._examples: list[Message] = [
            {"role": role, "content": content}
            for example in examples
            for role, content in zip(("user", "assistant"), example, strict=True)
        ]

    def before(self, task: Task) -> list[Message] | None:
        if not (self._usage or self._examples):
            return None
        messages = [{"role": "user", "content": task.prompt}] if isinstance(task.prompt, str) else list(task.prompt)
        own = messages.pop(0)["content"] if messages[0]["role"] == "system" else self._system_prompt
        system, messages = _joined(own, self._usage), [*self._examples, *messages]
        if system and self._has_system_role:
            return [{"role": "system", "content": system}, *messages]
        return [messages[0] | {"content": _joined(system, messages[0]["content"])}, *messages[1:]]


def _joined(first: Any, second: Any) -> Any:
    """Join the contents of two messages, each of which is text, a list of parts, or None."""
    contents = [content for content in (first, second) if content]
    if all(isinstance(content, str) for content in contents):
        return "\n\n".join(contents)
    as_parts = ([{"type": "text", "text": content}] if isinstance(content, str) else content for content in contents)
    return [part for parts in as_parts for part in parts]
