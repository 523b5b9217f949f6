"""Rows with a preferred and a rejected response, in the layouts that people use."""

import math
import re
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

from components.data.columns import Column, ColumnFinder
from components.data.rows import Row
from components.data.values import BadValue, as_prompt, as_text
from components.errors import DataError
from components.types import Message

_CHOSEN = (("chosen", "chosen_response", "response_chosen", "preferred", "winner"),)
_REJECTED = (("rejected", "rejected_response", "response_rejected", "dispreferred", "loser"),)
_NUMBERS = {
    "score_chosen": (("score_chosen", "chosen_score", "chosen_rating"),),
    "score_rejected": (("score_rejected", "rejected_score", "rejected_rating"),),
    "margin": (("margin",),),
}
_TURN = re.compile(r"(?:\A|\n\n)(Human|Assistant): ?")

Prompt = str | list[Message]


@dataclass(frozen=True)
class PairLayout:
    chosen: Column
    rejected: Column
    numbers: dict[str, Column]

    @classmethod
    def find(cls, finder: ColumnFinder) -> "PairLayout | None":
        chosen, rejected = finder.find("chosen", _CHOSEN), finder.find("rejected", _REJECTED)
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
        except BadValue as problem:
            raise DataError(f"{row.origin}: {problem}.") from None
        return prompt, dict(zip(("chosen", "rejected"), texts, strict=True)) | numbers


def _dialogue(value: Any) -> Prompt:
    """Anthropic's transcripts become messages."""
    read = as_prompt(value)
    if not isinstance(read, str) or not _TURN.match(read):
        return read
    _, *pieces = _TURN.split(read)
    roles = ("user" if speaker == "Human" else "assistant" for speaker in pieces[::2])
    return [{"role": role, "content": text} for role, text in zip(roles, pieces[1::2], strict=True)]


def _parted(prompt: Prompt, chosen: Prompt, rejected: Prompt) -> tuple[Prompt, tuple[str, str]]:
    if isinstance(chosen, str) and isinstance(rejected, str):
        texts = chosen, rejected
        if not prompt:
            prompt = re.sub(r"\s*\S*\Z", "", commonprefix(texts))  # noqa: RUF071
            texts = chosen[len(prompt) :], rejected[len(prompt) :]
    elif isinstance(chosen, list) and isinstance(rejected, list) and chosen and rejected:
        if {chosen[-1]["role"], rejected[-1]["role"]} != {"assistant"}:
            raise BadValue("a response of the pair does not end with the assistant's message. Add it")
        if chosen[:-1] != rejected[:-1]:
            raise BadValue("the pair's dialogues differ before their last message. Give them one prompt")
        history = chosen[:-1]
        # A lone question in the prompt's column is often repeated in the dialogues.
        prompt = [*prompt, *history] if isinstance(prompt, list) and prompt[:1] != history[:1] else history or prompt
        texts = as_text(chosen[-1]["content"]), as_text(rejected[-1]["content"])
    else:
        raise BadValue("one response of the pair is missing, or only one is a dialogue. Write both alike")
    if not prompt:
        raise BadValue("the pair has no prompt: give it one, or begin both responses with it")
    if not all(text.strip() for text in texts):
        raise BadValue("a response of the pair is empty. Fill it in")
    if texts[0] == texts[1]:
        raise BadValue("the chosen and the rejected response are the same. Mend one")
    return prompt, texts


def _number(value: Any, name: str) -> float | None:
    if value in (None, ""):
        return None
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError):
        pass
    raise BadValue(f"{name} is {value!r}. Write a number, with a decimal point")
