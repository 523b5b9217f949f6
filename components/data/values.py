"""Prompts and answers from the values that rows hold."""

import ast
import json
import math
import re
import sys
import warnings
from typing import Any

from components.data.nesting import load_json
from components.data.rows import AnswerCell, DoubtfulCell, number_text
from components.types import Message

MOST_MESSAGES = 2000
_ROLES = {"human": "user", "gpt": "assistant"}
_CHAT_AS_TEXT = re.compile(r"""\s*\[\s*\{\s*["'](role|content|from|value)["']\s*:""")
_HASH_MARK = re.compile(r"(?:^|\s)####(?!#)(.*)")
_TEXT_PARTS = ("text", "input_text", "output_text")
THINKING_PARTS = ("thinking", "reasoning")
_BRACES = re.compile(r"\\.|[{}]")
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")


class BadValue(ValueError):
    """A value cannot be used. The message follows the value's role, as in "the answer" + "is empty"."""


def as_text(value: Any) -> str:
    """The value as it was written; empty where there is none."""
    if isinstance(value, DoubtfulCell):
        raise BadValue(value.problem)
    if isinstance(value, str):
        return value if value.isascii() else _whole_characters(value)
    if value is None:
        return ""
    if isinstance(value, float):
        return "" if math.isnan(value) else number_text(value)  # NaN is how pandas writes a blank.
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise BadValue("is binary data. Store it as text") from None
    if isinstance(value, list) and value and all(isinstance(item, dict) and "role" in item for item in value):
        return as_text(value[-1].get("content"))
    if isinstance(value, list) and value and all(map(_is_text_part, value)):
        return "".join(as_text(part["text"]) for part in value)
    if isinstance(value, list) and len(value) <= 1:
        return as_text(value[0]) if value else ""
    if isinstance(value, bool | list | dict):
        return _whole_characters(json.dumps(value, ensure_ascii=False, default=str))
    return str(value)


def as_answer(value: Any) -> str:
    if not isinstance(value, AnswerCell):
        return as_text(value)
    if value.problem:
        raise BadValue(value.problem)
    return value.meaning


def list_or_object(value: Any) -> list[Any] | dict[str, Any] | None:
    """What `as_text` writes as JSON, or None where it finds text, a number or a chat in the value."""
    if not isinstance(value, list):
        return value if isinstance(value, dict) else None
    if all(isinstance(item, dict) and "role" in item for item in value) or all(map(_is_text_part, value)):
        return None
    return list_or_object(value[0]) if len(value) == 1 else value


def as_prompt(value: Any) -> str | list[Message]:
    if isinstance(value, str) and _CHAT_AS_TEXT.match(value):
        try:
            value = json_or_python(value)
        except ValueError as error:
            raise BadValue(f"begins as a list of chat messages but is not valid JSON ({error}). Mend it") from None
    if isinstance(value, dict):
        value = [value]
    if isinstance(value, list):
        if len(value) > MOST_MESSAGES:
            raise BadValue(f"has more than {MOST_MESSAGES:,} messages. Split it")
        return [_as_message(item, number) for number, item in enumerate(value, 1)]
    return as_text(value)


def reply_text(message: Message) -> str:
    """What the assistant wrote outside its thinking. Any other part that is not text is refused."""
    content = message["content"]
    if not isinstance(content, list):
        return content
    content = [part for part in content if not (isinstance(part, dict) and part.get("type") in THINKING_PARTS)]
    for part in content:
        if not isinstance(part, str) and not _is_text_part(part):
            kind = part.get("type") if isinstance(part, dict) else type(part).__name__
            raise BadValue(f"has a part of the type {kind!r:.40} from the assistant. Write its replies as text")
    return "".join(as_text(part if isinstance(part, str) else part["text"]) for part in content)


def json_or_python(text: str) -> Any:
    """A list in a table's cell, written as JSON or, by pandas, as Python. Raises `ValueError`, in JSON's words."""
    try:
        return load_json(text)
    except ValueError as error:
        try:
            with warnings.catch_warnings(action="ignore"):
                # NumPy prints a line break between items, where Python prints a comma.
                value = ast.literal_eval(text.strip().replace("}\n {", "}, {"))
            return load_json(json.dumps(value))  # Python also has sets, bytes, and keys that are not text.
        except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError, MemoryError):
            raise error from None


def split_working(text: str, boxed: bool, *, joins_boxes: bool = True) -> tuple[str, str | None]:
    r"""The final answer and the working, from text that ends in `#### 72` or, if `boxed`, holds `\boxed{72}`.

    The working keeps its last line, so that a model trained on it learns to state the answer. With `joins_boxes`,
    `\boxed{2} and \boxed{5}` at the end is the answer `2, 5`.
    """
    if "####" in text and (mark := _HASH_MARK.search(text, max(0, text.rfind("\n")))):
        return mark[1].strip(), text if mark.start() else None
    if boxed and (answers := _last_boxes(text)):
        return ", ".join(answers) if joins_boxes else answers[-1], text
    return text, None


def _is_text_part(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") in _TEXT_PARTS and "text" in item


def _last_boxes(text: str) -> list[str]:
    """What the last box holds, after what the boxes hold that are listed with it."""
    contents: list[str] = []
    following = len(text)
    for box in reversed(list(_BOX.finditer(text))):
        end = closing_brace(text, box.end(), following)
        if end is None or (contents and not _is_listing(text[end + 1 : following])):
            break
        contents.insert(0, text[box.end() : end].strip())
        following = box.start()
    return contents if len(set(contents)) > 1 else contents[-1:]


def closing_brace(text: str, start: int, limit: int = sys.maxsize) -> int | None:
    """The position of the brace that closes the one just before `start`, if that comes before `limit`."""
    depth = 1
    for token in _BRACES.finditer(text, start, limit):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if not depth:
            return token.start()
    return None


def _is_listing(gap: str) -> bool:
    """Whether this text between two boxes only lists them. A bare "or" may well offer another form of one value."""
    words = re.sub(r"\\text|\\q?quad|\\[()\[\] ]|[\s${}]", "", gap) if len(gap) < 60 else ""
    return bool(re.fullmatch(r"(?:,|,?and)(?:\w{1,3}=)?|,?or\w{1,3}=", words))


def _whole_characters(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise BadValue(f"holds half a character ({text[error.start]!a}), which no tokenizer reads. Remove it") from None
    return text


def _as_message(item: Any, number: int) -> Message:
    if isinstance(item, dict) and "role" not in item and {"from", "value"} <= item.keys():  # ShareGPT
        item = {"role": item["from"], "content": item["value"], "weight": item.get("weight")}
    if not isinstance(item, dict) or not isinstance(item.get("role"), str):
        raise BadValue(f'has no role in message {number}. Write {{"role": "user", "content": "..."}}')
    # Parquet gives every message each field that any message has, and chat templates test for their presence.
    message = {key: value for key, value in item.items() if value is not None}
    role = _whole_characters(item["role"]).strip().lower()
    message["role"] = _ROLES.get(role, role)
    if message.keys().isdisjoint(("content", "tool_calls", "function_call")):
        raise BadValue(f'has no content in message {number}. Write {{"role": "user", "content": "..."}}')
    if not isinstance(message.get("content"), list):
        message["content"] = as_text(message.get("content"))
    if len(message) > 2 or isinstance(message["content"], list):  # A template may write any part or field.
        _whole_characters(json.dumps(message, ensure_ascii=False, default=lambda binary: None))
    return message
