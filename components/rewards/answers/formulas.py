"""The shape of a formula, as far as it can be told without evaluating it."""

import re
from itertools import accumulate

from components.rewards.answers.notation import FUNCTIONS, LONGEST_ANSWER, fold
from components.rewards.answers.numbers import parse_number
from components.rewards.answers.units import is_label, known_unit

MOST_BRACKETS = 32
"""The deepest nesting of brackets that is read."""

_COMMAND = re.compile(rf"\\(?:begin|end|operatorname)\{{\w+\}}|\\[a-zA-Z]+|(?<![a-zA-Z])(?:{FUNCTIONS})(?![a-zA-Z])")
_SEPARATOR = re.compile(r"[][(){}]|[,;] (?:(?:or|and) )?| (?:or|and) ")
_EQUALS = re.compile(r"(?<![<>!])=")
_FOREIGN = re.compile(r"[^-+*/^_=<>!|&%°:;,.()\[\]{}\\ a-zA-Z0-9]|\.\.|\\[lc]?dots|(?<![_^])\d \d")
_LEAD_IN = re.compile(r"^(?:\([A-E]\) (?=[^\s,=])|\\approx ?|= ?)")
_DANGLING = re.compile(r"^[*/^_=<>!&%:;,]|(?:[-+*/^_=<>&:\\]|\\(?:times|div|cdot|frac|sqrt))$")


def variables(formula: str) -> list[str]:
    """The runs of letters that are not commands or functions."""
    return re.findall(r"[a-zA-Z]+", _COMMAND.sub(" ", formula))


def has_prose(formula: str) -> bool:
    """Whether it holds a word. Letters that touch a digit or an operator, as in `2abc`, are variables."""
    words = re.findall(r"(?<![^ (])[^\W\d_]{3,}(?![^ ,.:;)'])", _COMMAND.sub("0", formula))
    return any(word != "and" for word in words)


def is_broken(formula: str) -> bool:
    """Whether it stops half-way. Round and square brackets may close each other, as in `[0, 1)`."""
    opened, closed = (sum(map(formula.count, brackets)) for brackets in ("([", ")]"))
    return formula.count("{") != formula.count("}") or opened != closed or bool(_DANGLING.search(formula))


def without_decoration(answer: str) -> str:
    r"""`12` for `(C) 12.` and for `\approx 12`."""
    return _LEAD_IN.sub("", answer.removesuffix(".").strip())


def is_formula(text: str) -> bool:
    """Whether the symbolic parser could read all of it. It would skip quotes and dots, and multiply words."""
    if not 0 < len(text) <= LONGEST_ANSWER or _FOREIGN.search(text) or has_prose(text) or is_broken(text):
        return False
    return max(accumulate((mark in "([{") - (mark in ")]}") for mark in text)) <= MOST_BRACKETS


def without_label(formula: str) -> str:
    """`3\\sqrt{2}` for `3\\sqrt{2} square inches`."""
    for space in re.finditer(r"(?<=[\d})i]) (?=[a-zA-Z]{2})", formula):
        label = formula[space.end() :]
        if len(label) < 60 and is_label(label) and (known_unit(label.split()[0]) or has_prose(label)):
            return formula[: space.start()]
    return formula


def items(formula: str) -> list[str]:
    """The members of a list such as `3, 4 or 5`. Commas inside brackets or numbers do not part them."""
    found, depth, start = [], 0, 0
    for mark in _SEPARATOR.finditer(formula):
        if mark[0] in "([{":
            depth += 1
        elif mark[0] in ")]}":
            depth -= 1
        elif depth == 0:
            found.append(formula[start : mark.start()].strip())
            start = mark.end()
    return [*found, formula[start:].strip()]


def sides(formula: str) -> list[str]:
    return [side.strip() for side in _EQUALS.split(formula)]


def result(formula: str) -> str:
    """What a calculation arrives at: `42` for `17 + 25 = 42`. Alternatives and `41 = 42` are returned whole."""
    members = [sides(item) for item in items(formula)]
    *earlier, last = members
    if earlier:
        # In `2 + 5 = 7, 7 * 6 = 42` the last step follows from the others; in `x = 3, x = 4` it does not.
        is_step = len(last) > 1 and not variables(last[0]) and all(other[0] != last[0] for other in earlier)
        is_repeated = len({_key(member[-1]) for member in members}) == 1
        if not is_repeated and (" or " in formula or not is_step):
            return formula
    end = parse_number(last[-1])
    if end and not end.is_fraction and len(last) > 1:
        before = parse_number(last[-2])
        is_plain = before and not (before.is_fraction or before.unit) and re.fullmatch(r"[-\d.,]+", last[-2])
        if before and is_plain and len(members) == 1 and not before.equals(end):
            return formula
    return last[-1]


def canonical(answer: str) -> str:
    """A form that is equal for equal numbers, and for formulas that differ only in spacing."""
    return _key(result(answer))


def _key(answer: str) -> str:
    if number := parse_number(answer):
        return str(number.value)
    answer = without_label(answer)
    return answer.replace(" ", "") if is_formula(answer) else fold(answer)
