"""The comparisons that need no computer algebra."""

import re
from dataclasses import dataclass

from components.rewards.answers.formulas import (
    is_formula,
    items,
    result,
    sides,
    variables,
    without_decoration,
    without_label,
)
from components.rewards.answers.numbers import Number, parse_number
from components.rewards.answers.references import Reference

_ARITHMETIC = re.compile(r"[\d)}!%°] ?(?:[-+*:(]|\\(?:times|cdot|div))")
_OPERATION = re.compile(r"[\\^!/]|sqrt|log")
_BASE = re.compile(r"(\d+)_\{?(\d+)\}?")
_ASKS_PERCENT = re.compile(r"(?i)(?<![\d\\])(?<!\d )(?:\\?%|per ?cent)")
"""Matches a prompt that asks for a percentage. A percent sign after a number only states a share."""


@dataclass(frozen=True, slots=True)
class Question:
    """Two formulas for the symbolic worker."""

    reference: str
    answer: str


def compare(reference: Reference, answer: str, prompt: str, *, allow_unevaluated: bool) -> bool | Question:
    """Whether the answer equals a number or formula, or else what to ask the worker."""
    answer = without_decoration(answer)
    if answer == reference.text:
        return True
    exact, _, rounded = (part.strip() for part in answer.partition(r"\approx"))
    if rounded:
        # The reference's notation, never its value, says which of the two forms was asked for.
        wants_decimal = reference.number is not None and not reference.number.is_fraction
        answer = rounded if wants_decimal or not re.search(r"[\d\\]", exact) else exact
    if reference.number is not None:
        return _compare_with_number(reference.number, result(answer), prompt, allow_unevaluated)

    answer = without_label(answer)
    if answer.replace(" ", "") == reference.text.replace(" ", "") and not re.search(r"(?<![_^])\d \d", answer):
        return True
    if base := _BASE.fullmatch(reference.text):
        # The parser ignores a number's base, and so would take 101_2 for 101_3.
        given = _BASE.fullmatch(result(answer))
        return given.groups() == base.groups() if given else result(answer) == base[1]
    if "=" in answer and len(items(answer)) == 1:
        if len(sides(answer)) > 2 and result(answer) == answer:  # as in x = 4 = 5
            return False
        if not re.search(r"[=<>]|\\[lg]e", reference.text):
            answer = result(answer)
    if not is_formula(answer) or not is_formula(reference.text) or re.search(r"\d_", answer):
        return False
    return Question(reference.text, answer)


def _compare_with_number(expected: Number, answer: str, prompt: str, allow_unevaluated: bool) -> bool | Question:
    if answer[:1] + answer[-1:] in ("()", "{}") and parse_number(answer[1:-1].strip()):
        answer = answer[1:-1].strip()
    if given := parse_number(answer):
        if given.value == expected.value and given.percent != expected.percent and _ASKS_PERCENT.search(prompt):
            return True
        is_division = given.is_fraction and expected.value.denominator == 1 and not expected.is_fraction
        return given.equals(expected) and (allow_unevaluated or not (is_division and _repeats(answer, prompt)))
    answer = without_label(answer)
    if not is_formula(answer) or set(variables(answer)) - {"e", "i"} or re.search(r"[=<>,;]|\d_", answer):
        return False
    if _ARITHMETIC.search(answer):
        worth_asking = allow_unevaluated
    else:
        worth_asking = bool(_OPERATION.search(answer)) and (allow_unevaluated or not _repeats(answer, prompt))
    return worth_asking and Question(rf"\frac{{{expected.value.numerator}}}{{{expected.value.denominator}}}", answer)


def _repeats(answer: str, prompt: str) -> bool:
    """Whether a calculation uses a number of the prompt: `84/2` restates the question instead of answering it."""
    return not set(re.findall(r"\d+", answer)).isdisjoint(re.findall(r"\d+", prompt))
