"""Readers of tool calls that come from the tokenizer, or are worked out from a call that its chat template wrote."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from components.models.chat.chat_template import ARGUMENT, TOOL, VALUE
from components.rewards.answers.tool_calls import ToolCall
from components.tools.formats import Attempt, Reader, Signatures, Unreadable, as_argument, attempted

_NAME = r"([\w.-]+)"
_LAST_MARKER = re.compile(r"<[^<]*$|(?<!\S)[^\s<]+\s*$")
_FIRST_MARKER = re.compile(r"<[^<>]*>")
_FLAG = re.compile("true|false")
_NO_ANCHOR = "\0"


def declared_reader(tokenizer: Any, end_of_turn: str) -> Reader | None:
    """The reader of a tokenizer that declares a `response_template`, which transformers parses replies by."""
    if "tool_calls" not in (getattr(tokenizer, "response_template", None) or {}).get("fields", {}):
        return None

    def read(reply: str, signatures: Signatures) -> list[Attempt]:
        tools = [signature.schema for signature in signatures.values()]

        def calls(text: str) -> list[ToolCall]:
            found = tokenizer.parse_response(text + end_of_turn, prefix="", tools=tools).get("tool_calls") or []
            return [_as_call(call.get("function", call)) for call in found]

        try:
            return attempted(calls, reply, is_closed=False) if calls(reply) else []
        except (ValueError, RecursionError) as error:
            return [Unreadable(str(error).partition("\n")[0], is_complete=False)]

    return read


def inferred_readers(written: str) -> Iterator[Reader]:
    """Readers that may fit a template which wrote this for a call with one text argument. The caller tries them."""
    before, _, after = written.rpartition(TOOL)
    if not (opening := _LAST_MARKER.search(before)) or VALUE not in after:
        return
    start = _pattern(opening[0]) + _NAME
    to_key, _, rest = after.partition(ARGUMENT)
    to_value, _, ending = rest.partition(VALUE)
    yield _NamedCalls(start, lambda text, name, signatures: _json_object(text))
    if delimiter := _FIRST_MARKER.match(ending):  # Gemma 4 writes bare keys, and its own token for a quotation mark.
        closing = _FIRST_MARKER.search(ending, delimiter.end())
        yield _NamedCalls(start, lambda text, name, signatures: _bare_keyed(text, delimiter[0]), closing and closing[0])
    key_opening, closings = _LAST_MARKER.search(to_key), _FIRST_MARKER.findall(ending)
    if key_opening and len(closings) > 1:
        tag = rf"{_pattern(key_opening[0])}(?P<key>[^<>\"]+?){_pattern(to_value)}(?P<value>.*?){re.escape(closings[0])}"

        def tagged(text: str, name: str, signatures: Signatures) -> dict[str, Any]:
            if text.count(key_opening[0].strip()) != len(found := re.findall(tag, text, re.DOTALL)):
                raise ValueError("an argument is not closed")
            return {key: as_argument(value, key, signatures.get(name)) for key, value in found}

        yield _NamedCalls(start, tagged, closings[1])
    if to_key == "(" and (first := _FIRST_MARKER.search(opening[0])) and closings:
        yield _PythonCalls(first[0], closings[0])


@dataclass(frozen=True)
class _NamedCalls:
    """Calls that each begin with a marker and the tool's name, which its arguments follow."""

    start: str
    arguments: Callable[[str, str, Signatures], Any]
    closing: str | None = None

    def __call__(self, reply: str, signatures: Signatures) -> list[Attempt]:
        _, *pieces = re.split(self.start, reply)
        calls = zip(pieces[::2], pieces[1::2], strict=True)
        return [attempt for name, text in calls for attempt in self._attempt(name, text, signatures)]

    def _attempt(self, name: str, text: str, signatures: Signatures) -> list[Attempt]:
        if self.closing and self.closing not in text:
            return [Unreadable(f"{self.closing} is missing", is_complete=False)]

        def read(body: str) -> list[ToolCall]:
            return [_as_call({"name": name, "arguments": self.arguments(body, name, signatures)})]

        return attempted(read, text.partition(self.closing)[0] if self.closing else text, is_closed=bool(self.closing))


@dataclass(frozen=True)
class _PythonCalls:
    """Calls such as `tide(port="Alby")` between two markers, in a list or on lines of their own."""

    opening: str
    closing: str

    def __call__(self, reply: str, signatures: Signatures) -> list[Attempt]:
        attempts: list[Attempt] = []
        for piece in reply.split(self.opening)[1:]:
            block, closed, _ = piece.partition(self.closing)
            attempts += attempted(self._read, block) if closed else [Unreadable(f"{self.closing} is missing", False)]
        return attempts

    @staticmethod
    def _read(block: str) -> list[ToolCall]:
        listed = block if block.lstrip().startswith("[") else f"[{', '.join(block.strip().splitlines())}]"
        return [_as_call(call.get("function", call)) for call in _parsed(listed, "python-call-list", {})]


def _pattern(text: str) -> str:
    """A pattern for text of the template's, which may be spaced otherwise and may say whether a value is a string."""
    return r"\s*".join(_FLAG.sub("(?:true|false)", re.escape(word)) for word in text.split())


def _json_object(text: str) -> Any:
    if "{" not in text:
        raise ValueError("it has no arguments")
    return json.JSONDecoder().raw_decode(text, text.index("{"))[0]


def _bare_keyed(text: str, quote: str) -> Any:
    """An object whose keys have no quotes. Outside its strings, some templates write Python's word for null."""
    pieces = text.split(quote)
    pieces[::2] = [re.sub(r"\bNone\b(?!:)", "null", piece) for piece in pieces[::2]]
    return _parsed(quote.join(pieces), "json", {"unquoted_keys": True, "string_delims": [[quote, quote]]})


def _parsed(text: str, content: str, settings: dict[str, Any]) -> Any:
    """What one of transformers' parsers of responses makes of the text."""
    from transformers.utils.chat_parsing import parse_response

    field = {"content": content, "content_args": settings}
    try:
        parsed = parse_response(text, {"start_anchor": _NO_ANCHOR, "fields": {"value": field}}, prefix="")
    except ValueError as error:
        raise ValueError(str(error).partition("\n")[0]) from None
    return parsed.get("value", {})


def _as_call(function: Any) -> ToolCall:
    arguments = function.get("arguments", {})
    if not isinstance(function.get("name"), str) or not isinstance(arguments, dict):
        raise ValueError("it needs a name, and an object as its arguments")
    return ToolCall(function["name"], arguments)
