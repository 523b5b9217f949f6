"""Reading reference answers."""

import functools
import re
from dataclasses import dataclass

from components.rewards.answers.extraction import final_value, final_words
from components.rewards.answers.formulas import has_prose, is_broken, without_label
from components.rewards.answers.markers import announcements, boxes
from components.rewards.answers.notation import LONGEST_ANSWER, tidy
from components.rewards.answers.numbers import Number, parse_number
from components.thinking import without_thinking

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
    text = text.replace("\n", " ").removesuffix(".").strip()
    if number := parse_number(text):
        return Reference(text, number)
    shown = repr(answer if len(answer) <= 60 else answer[:57] + "...")
    if not text or _PLACEHOLDER.fullmatch(text):
        return Reference(text, fault=f"{shown} is a placeholder, not an answer")
    if len(text) > LONGEST_ANSWER or r"\boxed" in text:
        return Reference(text, fault=f"{shown} does not mark one final answer")
    formula = without_label(text)
    if has_prose(formula) or _NOT_ARITHMETIC.fullmatch(text) or not re.search(r"[\d\\+^=<>]|\b[a-z] ?[-*/]", text):
        is_long = len(text.split()) > _MOST_WORDS
        return Reference(text, is_words=True, fault=f"{shown} is prose with no marked answer" if is_long else "")
    if is_broken(formula):
        return Reference(text, fault=f"{shown} has an unclosed bracket or a stray operator")
    return Reference(formula)


def reads_as_maths(answer: str) -> bool:
    """Whether it is a number or a formula. `4 July`, `R2D2` and `one` are text."""
    reference = read_reference(answer)
    if reference.fault or reference.is_words:
        return False
    if reference.number:
        return bool(re.search(r"\d", reference.text)) and not re.search(r" [A-Z][a-z]", reference.text)
    return not re.fullmatch(r"[A-Za-z]+\d\w*", reference.text)
