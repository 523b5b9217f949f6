"""Reading reference answers."""

import contextlib
import functools
import re
from dataclasses import dataclass
from typing import Any, Literal

from components.data.values import json_or_python
from components.rewards.answers.extraction import final_value, final_words
from components.rewards.answers.formulas import canonical, has_prose, without_decoration, without_label
from components.rewards.answers.markers import announcements, boxes
from components.rewards.answers.notation import LONGEST_ANSWER, tidy
from components.rewards.answers.numbers import Number, parse_number
from components.types import Task
from components.utils.thinking import without_thinking

Lists = Literal["ask", "any", "all", "literal"]
"""What an answer that is a list means."""

_WHICH_LIST = (
    "Set reward.lists=any if each member is an accepted answer, all if the response has to give every one, "
    "or literal if the list itself is the answer"
)
_QUOTED_MEMBERS = re.compile(r"""\s*[\[{]\s*["']""")
_ONE_SIDED = re.compile(r"\\(?:left|right) ?\.")
_MOST_WORDS = 6
_PLACEHOLDER = re.compile(r"(?i)nan|null|n/a|tbd|todo|[-?]+|#[A-Z/0]+[!?]?")
# Dates, times of day and versions would otherwise be subtracted or divided.
_NOT_ARITHMETIC = re.compile(r"(?i)\d{1,4}([-/.])\d{1,2}\1\d{1,4}|\d{1,2}:\d\d(?::\d\d)?(?: ?[ap]\.?m)?")
_LAST_LINE_ANSWER = re.compile(r"\n(?:####|A:) ?(-?[\d,.]{1,40})\s*")


@dataclass(frozen=True, slots=True)
class Reference:
    """A number, words, or else a formula. `fault` says why it can be none of them."""

    text: str
    number: Number | None = None
    is_words: bool = False
    fault: str = ""


@functools.lru_cache(maxsize=4096)
def read_reference(answer: str | None) -> Reference:
    """A reference stands alone, with or without LaTeX delimiters, or is the marked answer of a worked solution."""
    if answer is None or not answer.strip():
        return Reference("", fault="the answer is missing")
    # The usual two layouts are told at a glance, so that large data sets are checked quickly.
    last_line = _LAST_LINE_ANSWER.fullmatch(answer, max(0, answer.rstrip().rfind("\n")))
    text = last_line[1] if last_line else answer
    if text.isascii() and not re.search(r"[^-\d,.]", text) and (number := parse_number(text)):
        return Reference(text, number)

    text = tidy(without_thinking(answer))
    if boxes(text) or announcements(text):
        text = final_value(text, "marked") or final_words(text, "marked") or text
    text = without_decoration(text.replace("\n", " "))
    if number := parse_number(text):
        return Reference(text, number)
    shown = repr(answer if len(answer) <= 60 else answer[:57] + "...")
    if not text or _PLACEHOLDER.fullmatch(text):
        return Reference(text, fault=f"{shown} is a placeholder, not an answer")
    if len(text) > LONGEST_ANSWER or r"\boxed" in text:
        return Reference(text, fault=f"{shown} does not mark one final answer")
    if [box.content for box in boxes(rf"\boxed{{{text}}}")] != [" ".join(text.split())]:
        return Reference(text, fault=f"{shown} has an unclosed bracket, or nothing that a box could hold")
    formula = without_label(text)
    if has_prose(formula) or _NOT_ARITHMETIC.fullmatch(text) or not re.search(r"[\d\\+^=<>]|\b[a-z] ?[-*/]", text):
        words = re.findall(r"(?<!\S)[^\W\d_]{2,}", text) if "\\" in text else text.split()
        is_long = len(words) > _MOST_WORDS
        return Reference(text, is_words=True, fault=f"{shown} is prose with no marked answer" if is_long else "")
    if _is_unfinished(formula) and not _ONE_SIDED.search(answer):
        return Reference(text, fault=f"{shown} has an unclosed bracket or a stray operator")
    return Reference(formula)


def read_references(task: Task, lists: Lists) -> list[Reference]:
    r"""The forms of a task's reference, any of which is right. `1/3 \approx 0.33` has three: itself and each side."""
    members = members_of(task) if lists != "literal" else None
    if isinstance(members, dict):
        return [Reference("", fault="the answer is an object, not a number, a formula or words")]
    if members is None:
        reference = read_reference(task.answer)
        halves = reference.text.split(r"\approx")
        sides = [read_reference(half) for half in halves if re.search(r"\d", half)] if len(halves) == 2 else []
        return [reference, *(side for side in sides if not side.fault)]
    references = [read_reference(str(member)) for member in members] or [read_reference(None)]
    if faulty := [reference for reference in references if reference.fault]:
        return faulty[:1]
    distinct = {canonical(reference.text): reference.text for reference in references}
    if lists == "any" or len(distinct) == 1:
        return references
    if lists == "all":
        return [read_reference(", ".join(distinct.values()))]
    return [Reference("", fault=f"the answer {str(task.answer)[:60]} is a list. {_WHICH_LIST}")]


def members_of(task: Task) -> Any:
    """The list or object that the answer is, or None. As text, `['2', '5']` is one, and `[2, 5]` an interval."""
    if task.answer_value is None and _QUOTED_MEMBERS.match(task.answer or ""):
        with contextlib.suppress(ValueError):
            return json_or_python(str(task.answer))
    return task.answer_value


def _is_unfinished(formula: str) -> bool:
    """Whether a bracket is left open, or it ends in an operator. `[0, 1)` and `0^+` are whole."""
    opened, closed = (sum(map(formula.count, brackets)) for brackets in ("([", ")]"))
    return opened > closed or bool(re.search(r"(?<!\^)[-+*/^=]$", formula))


def reads_as_maths(answer: str) -> bool:
    """Whether it is a number or a formula. `4 July`, `R2D2` and `one` are text."""
    reference = read_reference(answer)
    if reference.fault or reference.is_words:
        return False
    if reference.number:
        return bool(re.search(r"\d", reference.text)) and not re.search(r" [A-Z][a-z]", reference.text)
    return not re.fullmatch(r"[A-Za-z]+\d\w*", reference.text)
