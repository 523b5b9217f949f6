"""Rows with a preferred and a rejected response, in the layouts that people use."""

import itertools
import json
import math
import re
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

from components.data.cells import UnfitRow
from components.data.columns import Column, ColumnFinder
from components.data.conversations import reasoning_and_text, with_standard_calls
from components.data.names import CHOSEN, REJECTED
from components.data.rows import Row
from components.data.scripts import UNSPACED
from components.data.values import BadValue, as_prompt
from components.errors import DataError
from components.types import Message

_NUMBERS = {
    "score_chosen": (("score_chosen", "chosen_score", "chosen_rating"),),
    "score_rejected": (("score_rejected", "rejected_score", "rejected_rating"),),
    "margin": (("margin",),),
}
_TURN = re.compile(r"(?:\A|\r?\n\r?\n)(Human|Assistant): ?")

Prompt = str | list[Message]


@dataclass(frozen=True)
class PairLayout:
    chosen: Column
    rejected: Column
    numbers: dict[str, Column]

    @classmethod
    def find(cls, finder: ColumnFinder) -> "PairLayout | None":
        chosen, rejected = finder.find("chosen", CHOSEN), finder.find("rejected", REJECTED)
        numbers = {name: found for name, tiers in _NUMBERS.items() if (found := finder.find(name, tiers))}
        return cls(chosen, rejected, numbers) if chosen and rejected else None

    def read(self, row: Row, prompt: Prompt) -> tuple[Prompt, dict[str, Any]]:
        """The prompt, which the responses may hold themselves, and the columns under their standard names."""
        try:
            chosen, rejected = (_dialogue(column.read(row)) for column in (self.chosen, self.rejected))
        except BadValue as problem:
            raise DataError(f"{row.origin}: a response of the pair {problem}.") from None
        try:
            prompt, texts = _parted(prompt, chosen, rejected)
            numbers = {name: _number(column.read(row), name) for name, column in self.numbers.items()}
        except (BadValue, UnfitRow) as problem:
            raise DataError(f"{row.origin}: {problem}.") from None
        return prompt, dict(zip(("chosen", "rejected"), texts, strict=True)) | numbers

    def responses(self, row: Row) -> tuple[list[Message], list[Message]]:
        """The messages of the chosen and the rejected response of a row that `read` accepts. Plain text has none."""
        chosen, rejected = (_dialogue(column.read(row)) for column in (self.chosen, self.rejected))
        if isinstance(chosen, str) or isinstance(rejected, str):
            return [], []
        shared = _shared_length(chosen, rejected)
        return chosen[shared:], rejected[shared:]


def _dialogue(value: Any) -> Prompt:
    """Convert a transcript in the format of Anthropic's HH data to messages."""
    read = as_prompt(value)
    if not isinstance(read, str) or not _TURN.match(read):
        return read
    _, *pieces = _TURN.split(read)
    roles = ("user" if speaker == "Human" else "assistant" for speaker in pieces[::2])
    return [{"role": role, "content": text} for role, text in zip(roles, pieces[1::2], strict=True)]


def _parted(prompt: Prompt, chosen: Prompt, rejected: Prompt) -> tuple[Prompt, tuple[str, str]]:
    if isinstance(chosen, str) and isinstance(rejected, str):
        texts, is_same = (chosen, rejected), chosen == rejected
        if not prompt:
            prompt = _without_last_word(commonprefix(texts))  # noqa: RUF071
            texts = chosen[len(prompt) :], rejected[len(prompt) :]
    elif isinstance(chosen, list) and isinstance(rejected, list) and chosen and rejected:
        shared = _shared_length(chosen, rejected)
        prompt = _joined(prompt, chosen[:shared])
        chosen, rejected = with_standard_calls(chosen[shared:]), with_standard_calls(rejected[shared:])
        _check_response(chosen)
        _check_response(rejected)
        texts = _text(chosen[-1]), _text(rejected[-1])
        said = [[(*reasoning_and_text(each), each.get("tool_calls")) for each in own] for own in (chosen, rejected)]
        is_same = said[0] == said[1]
    else:
        raise BadValue("one response of the pair is missing, or only one is a dialogue. Write both alike")
    if not prompt:
        raise BadValue("the pair has no prompt: give it one, or begin both responses with it")
    if not all(text.strip() for text in texts):
        raise BadValue("a response of the pair is empty. Fill it in")
    if is_same:
        raise BadValue("the chosen and the rejected response are the same. Mend one")
    return prompt, texts


def _shared_length(chosen: list[Message], rejected: list[Message]) -> int:
    """How many messages of the two dialogues are their prompt."""
    pairs = zip(_as_said(chosen[:-1]), _as_said(rejected[:-1]), strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _check_response(messages: list[Message]) -> None:
    """A response is one message of the assistant, or several with the results of their calls between them."""
    roles = [message["role"] for message in messages]
    if roles[-1] != "assistant":
        raise BadValue("a response of the pair does not end with the assistant's message. Add it")
    uses_tools = any("tool_calls" in message for message in messages) and set(roles) <= {"assistant", "tool"}
    if roles[0] != "assistant" or (len(roles) > 1 and not uses_tools):
        raise BadValue("the pair's dialogues differ before their last message. Give them one prompt")


def _text(reply: Message) -> str:
    """What a reply says or, if it only calls tools, its calls."""
    _, text = reasoning_and_text(reply)
    return text if text.strip() or "tool_calls" not in reply else json.dumps(reply["tool_calls"], default=str)


def _without_last_word(text: str) -> str:
    """The two responses may go on with that word differently. In a script without spaces, each character is one."""
    if re.fullmatch(f"[{UNSPACED}。，？！：]", text[-1:]):
        return text
    return text.rstrip() if text[-1:].isspace() else "".join(text.rsplit(maxsplit=1)[:-1])


def _as_said(messages: list[Message]) -> list[tuple[Any, ...]]:
    """Return the messages without ids, remarks and the like, in which two copies of one dialogue may differ."""
    return [(message["role"], message["content"], message.get("tool_calls")) for message in messages]


def _joined(prompt: Prompt, history: list[Message]) -> Prompt:
    """Join a prompt and a dialogue's history, which often repeats the prompt or its last messages."""
    if isinstance(prompt, str):
        return history or prompt
    asked, said = _as_said(prompt), _as_said(history)
    repeated = next((size for size in range(len(said), 0, -1) if asked[-size:] == said[:size]), 0)
    return history if not repeated and asked[:1] == said[:1] else [*prompt, *history[repeated:]]


def _number(value: Any, name: str) -> float | None:
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    try:
        number = float(value.replace("−", "-") if isinstance(value, str) else value)
        if not math.isinf(number):
            return None if math.isnan(number) else number  # NaN is how pandas and NumPy write a blank.
    except (TypeError, ValueError, OverflowError):
        pass
    raise BadValue(f"{name} is {value!r:.40}. Write a number, with a decimal point")
