"""A model's chat template, and how it takes messages. What it can write is found by rendering made-up dialogues."""

import datetime
import functools
import itertools
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import TemplateError

from components.data.conversations import REASONING_FIELDS, Tools, arguments_of, reasoning_and_text
from components.models.run_settings import template_date
from components.types import Message
from components.utils.thinking import (
    CLOSE_THINK,
    COMMON_MARKERS,
    OPEN_THINK,
    THINK_TAGS,
    ThinkingMarkers,
    translated,
    with_think_tags,
)

REJECTIONS = (TemplateError, TypeError, ValueError, LookupError)
"""What rendering raises for a conversation that the template cannot take."""

# Words that no template holds, so that they can be found in what it writes.
ASKED, SAID, THOUGHT, RESULT = "Question6027", "Answer7391", "Thought4158", "Result2846"
TOOL, ARGUMENT, VALUE = "tool5183", "key3764", "Value9502"
QUESTION: Message = {"role": "user", "content": ASKED}
ANSWER: Message = {"role": "assistant", "content": SAID}
_AS_PART = "a part of the content"


def call_id(number: int) -> str:
    """Return an id for a tool call. Mistral's templates accept only nine letters and digits."""
    return f"call{number % 100_000:05d}"


def calling(*calls: tuple[str, Mapping[str, Any]], content: str = "") -> Message:
    """A made-up reply that makes those calls, each a name and its arguments."""
    listed = [
        {"id": call_id(number), "type": "function", "function": {"name": name, "arguments": dict(arguments)}}
        for number, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": content, "tool_calls": listed}


CALL = calling((TOOL, {ARGUMENT: VALUE}))
CALL_RESULT: Message = {"role": "tool", "content": RESULT, "name": TOOL, "tool_call_id": call_id(0)}


@dataclass(frozen=True)
class _CallLayout:
    """How a template wants a message with tool calls."""

    arguments_as_text: bool = False
    empty_content: str | None = ""
    needs_ids: bool = False


class ChatTemplate:
    """Renders standard messages, with their reasoning, calls and content put where this template reads them."""

    def __init__(self, tokenizer: Any, arguments: Mapping[str, Any] | None = None) -> None:
        self.tokenizer = tokenizer
        self._arguments = dict(arguments or {})
        self._date = template_date(tokenizer) or datetime.datetime.now()

    def render(self, messages: Sequence[Message], tools: Tools = (), *, is_over: bool = False) -> str:
        """Render the messages up to where the model continues or, with `is_over`, to their end. Raises `REJECTIONS`."""
        is_prefilled = messages[-1]["role"] == "assistant" and not is_over
        return self.render_turns(messages, tools, asks=not (is_prefilled or is_over), is_prefilled=is_prefilled)

    def render_turns(
        self, messages: Sequence[Message], tools: Tools = (), *, asks: bool, is_prefilled: bool = False
    ) -> str:
        """Render the messages, followed by the generation prompt if `asks` is set, whoever spoke last."""
        complete = messages[:-1] if is_prefilled else messages
        adapted = [self.with_reasoning_placed(each) if each["role"] == "assistant" else each for each in complete]
        adapted += messages[len(complete) :]
        if any(each.get("tool_calls") for each in adapted):
            adapted = _with_calls_as(adapted, self._call_layout or _CallLayout())
        return self._apply(adapted, tools, add_generation_prompt=asks, continue_final_message=is_prefilled)

    def probe(self, *messages: Message, tools: Tools = (), is_over: bool = True) -> str:
        """Render a made-up dialogue, or return "" if the template rejects it."""
        try:
            return self.render(messages, tools, is_over=is_over)
        except REJECTIONS:
            return ""

    @functools.cached_property
    def marks_turns(self) -> bool:
        """Whether the template marks turns, rather than only joining the messages' text."""
        between = self.probe(QUESTION, ANSWER).partition(ASKED)[2].replace(SAID, "")
        return bool(between.strip()) or not between

    @property
    def writes_calls(self) -> bool:
        return self._call_layout is not None

    @functools.cache  # noqa: B019
    def writes_reasoning(self, *, beside_calls: bool) -> bool:
        """Whether it writes the reasoning that the last reply holds in a field of its own."""
        reply = (CALL if beside_calls else ANSWER) | {"reasoning_content": THOUGHT}
        return THOUGHT in self.probe(QUESTION, reply)

    @functools.cached_property
    def keeps_think_tags(self) -> bool:
        """Whether a last reply that begins with its own think block is written with that as its only one."""
        text = self._try([QUESTION, ANSWER | {"content": f"{OPEN_THINK}{THOUGHT}{CLOSE_THINK}{SAID}"}])
        reply = text.partition(ASKED)[2]
        return self.thinking == THINK_TAGS and THOUGHT in reply and reply.count(CLOSE_THINK) == 1

    @functools.cached_property
    def thinking(self) -> ThinkingMarkers:
        """The markers that it writes around reasoning, or that the tokenizer declares, or else think tags."""
        if field := self._reasoning_field:
            reply = self._try([QUESTION, _with_reasoning(ANSWER, THOUGHT, field)]).partition(ASKED)[2]
            if OPEN_THINK in reply:
                return THINK_TAGS
            if THOUGHT in reply and (markers := self._markers_in(reply)):
                return markers
        fields = (getattr(self.tokenizer, "response_template", None) or {}).get("fields", {})
        for declared in (fields[name] for name in REASONING_FIELDS if name in fields):
            if isinstance(declared.get("open"), str) and isinstance(declared.get("close"), str):
                return ThinkingMarkers(declared["open"].strip(), declared["close"].strip())
        source = str(self.tokenizer.chat_template)
        return next((each for each in COMMON_MARKERS if each.closing in source), THINK_TAGS)

    def split_reasoning(self, reply: Message) -> tuple[str, str]:
        """A reply's reasoning, from a field or from the think block that it begins with, and the rest of its text."""
        reasoning, text = reasoning_and_text(reply)
        if reasoning:
            return reasoning, text
        thought, closing, after = with_think_tags(translated(text, self.thinking)).partition(CLOSE_THINK)
        if not closing or OPEN_THINK in thought.lstrip().removeprefix(OPEN_THINK):
            return "", text
        return thought.lstrip().removeprefix(OPEN_THINK).strip("\n"), after.lstrip("\n")

    def with_reasoning_placed(self, reply: Message) -> Message:
        """The reply with its reasoning in the field that this template reads."""
        field = self._reasoning_field
        if not field or (isinstance(reply.get(field), str) and not isinstance(reply.get("content"), list)):
            return reply
        reasoning, text = self.split_reasoning(reply)
        in_field, whole_text = reasoning_and_text(reply)
        if not in_field and (text == whole_text or self.keeps_think_tags):
            return reply
        plain = {key: value for key, value in reply.items() if key not in REASONING_FIELDS} | {"content": text}
        return _with_reasoning(plain, reasoning, field) if reasoning else plain

    def _markers_in(self, reply: str) -> ThinkingMarkers | None:
        """Find the thinking markers by comparing a rendered reply that has reasoning with one that has none."""
        before, _, rest = reply.partition(THOUGHT)
        closing = rest.partition(SAID)[0].strip()
        asking = self._try([QUESTION], add_generation_prompt=True).partition(ASKED)[2]
        plain = self._try([QUESTION, ANSWER]).partition(ASKED)[2].partition(SAID)[0]
        header = plain.removeprefix(asking).strip() if plain.startswith(asking) else ""
        if before.startswith(asking) and before != asking:
            opening = before.removeprefix(asking).strip()
        else:  # The request for a reply holds the marker already.
            opening = found[0].strip() if (found := re.search(r"[<\[][^<\[]*$", before)) else ""
        if not opening or not closing:
            return None
        if header and opening not in header and closing.endswith(header) and closing != header:
            return ThinkingMarkers(opening, closing.removesuffix(header).strip(), header)
        return ThinkingMarkers(opening, closing)

    @functools.cached_property
    def _reasoning_field(self) -> str | None:
        """The message field from which the template reads reasoning. Some write it only beside a tool call."""
        for reply, field in itertools.product((ANSWER, CALL), (*REASONING_FIELDS, _AS_PART)):
            text = self._try([QUESTION, _with_reasoning(reply, THOUGHT, field)])
            if THOUGHT in text and f"'{THOUGHT}'" not in text and f'"{THOUGHT}"' not in text:
                return field
        return None

    @functools.cached_property
    def _call_layout(self) -> _CallLayout | None:
        """The first layout in which it writes a call. None where it writes none."""
        call = CALL | {"tool_calls": [{key: value for key, value in CALL["tool_calls"][0].items() if key != "id"}]}
        for needs_ids, as_text, empty in itertools.product((False, True), (False, True), ("", None)):
            layout = _CallLayout(as_text, empty, needs_ids)
            if TOOL in self._try(_with_calls_as([QUESTION, call], layout)):
                return layout
        return None

    @functools.cached_property
    def _takes(self) -> tuple[bool, bool]:
        """Whether it reads content that is text, and whether it reads content that is a list of parts."""

        def reads(content: Any) -> bool:
            try:
                text = self._call_tokenizer([{"role": "user", "content": content}], (), add_generation_prompt=True)
            except REJECTIONS:
                return False
            return ASKED in text and not re.search(rf"""['"]text['"]: ?['"]{ASKED}""", text)

        return reads(ASKED), reads([{"type": "text", "text": ASKED}])

    def _try(self, messages: Sequence[Message], **options: bool) -> str:
        try:
            return self._apply(messages, (), **options)
        except REJECTIONS:
            return ""

    def _apply(self, messages: Sequence[Message], tools: Tools, **options: bool) -> str:
        takes_text, takes_parts = self._takes
        if takes_text != takes_parts:
            convert = _as_text if takes_text else _as_parts
            messages = [message | {"content": convert(message.get("content"))} for message in messages]
        return self._call_tokenizer(messages, tools, **options)

    def _call_tokenizer(self, messages: Sequence[Message], tools: Tools, **options: bool) -> str:
        arguments = self._arguments | ({"tools": list(tools)} if tools else {})
        source = self.tokenizer.get_chat_template(tools=arguments.get("tools"))
        if "strftime_now" in source:
            arguments["chat_template"] = _date_macro(self._date) + source
        return str(self.tokenizer.apply_chat_template(list(messages), tokenize=False, **options, **arguments))


@functools.lru_cache(maxsize=4)
def _date_macro(date: datetime.datetime) -> str:
    """Jinja that makes `strftime_now` give that date. transformers passes templates only data, and no functions."""
    codes = [f"%{flag}{letter}" for flag in ("", "-") for letter in "aAbBcdeFHIjmMpSTUwWxXyYzZ"]
    filled = "".join(f" | replace({code!r}, {json.dumps(date.strftime(code))})" for code in codes)
    return f"{{% macro strftime_now(format) %}}{{{{ format{filled} }}}}{{% endmacro %}}\n"


def _with_reasoning(reply: Message, reasoning: str, field: str) -> Message:
    if field != _AS_PART:
        return reply | {field: reasoning}
    return reply | {"content": [{"type": "thinking", "thinking": reasoning}, *_as_parts(reply["content"])]}


def _with_calls_as(messages: Sequence[Message], layout: _CallLayout) -> list[Message]:
    adapted, numbers, unanswered = [], itertools.count(), []
    for message in messages:
        if message.get("tool_calls"):
            calls = [_call_as(call, layout, next(numbers)) for call in message["tool_calls"]]
            message = message | {"tool_calls": calls, "content": message.get("content") or layout.empty_content}
            unanswered = [call.get("id") for call in calls]
        elif message["role"] == "tool" and layout.needs_ids and unanswered:
            message = {"tool_call_id": unanswered.pop(0)} | message
        adapted.append(message)
    return adapted


def _call_as(call: Mapping[str, Any], layout: _CallLayout, number: int) -> dict[str, Any]:
    call = {"type": "function", "function": call} if "function" not in call else call
    arguments = call["function"].get("arguments")
    if not layout.arguments_as_text:
        arguments = arguments_of(call)
    elif not isinstance(arguments, str):
        arguments = json.dumps(arguments or {}, ensure_ascii=False)
    identified = {"id": call_id(number)} if layout.needs_ids else {}
    return {**identified, **call, "function": {**call["function"], "arguments": arguments}}


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _as_text(content: Any) -> Any:
    """Join text parts into one string. Other kinds of parts stay, for the template to render or reject."""
    if isinstance(content, list) and all(isinstance(part, dict) and "text" in part for part in content):
        return "".join(part["text"] for part in content)
    return content
