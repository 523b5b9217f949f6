"""The two ways in which the text around a marked answer can count against it. Any other text is ignored."""

import re
from fractions import Fraction

from components.rewards.answers.formulas import canonical, is_formula, sides, variables, without_label
from components.rewards.answers.markers import Marked
from components.rewards.answers.notation import LONGEST_ANSWER
from components.rewards.answers.numbers import parse_number
from components.rewards.answers.sentences import split_sentences, values_in

_NEARBY = 200
_OPERATOR = r"(?:[-+*/]|\\(?:times|cdot|div))"
_JOINED_BEFORE = re.compile(rf"(?:[\d)}}] ?{_OPERATOR} ?|-|\bnot |\\(?:sqrt|frac)\{{)\Z")
_JOINED_AFTER = re.compile(rf"(?: ?{_OPERATOR} ?|\^\{{?)\d(?![^\n.]{{0,80}}=)|(?:, -?\d{{1,20}}){{1,50}}\.?\Z")
_OR_BEFORE = re.compile(r"(?i)(,?) or(?: maybe| perhaps| possibly)?\s$")
_OFFERING = "or|maybe|perhaps|possibly|alternatively|could|might|wait|actually|no|correction|oops|sorry|answer"
_FILLING = "it|it's|that|this|the|final|correct|result|is|be|also|should|can|may|even|rather|but|however|i|think|mean"
_FILLING += "|so|wrong"
_LEAD = re.compile(rf"(?i)(?:[\s,;:(]|####|</?answer>|\b(?:{_OFFERING}|{_FILLING})(?![\w']))++")
_OFFERS = re.compile(rf"(?i)\b(?:{_OFFERING}|(?:can|may) also)\b|####|<answer>")
_LABEL = re.compile(r"(?i) ?(?!or\b)([^\W\d_]{2,}|[%°])")


def is_fragment(text: str, box: Marked) -> bool:
    r"""Whether the box is part of a larger result, as in `\boxed{7} + 1`. The blank in `3 + \boxed{7} = 10` is not."""
    if text.startswith((" =", "="), box.end):
        return False
    return bool(_JOINED_BEFORE.search(_before(text, box)) or _JOINED_AFTER.match(text, box.end))


def offered_beside(text: str, marked: Marked) -> tuple[str, ...]:
    """The values offered in place of the marked one, as in `3 or …` and `…. Wait, it is 4.` They may equal it."""
    content = marked.content or ""
    following = _LABEL.match(text, marked.end)
    label = following[1] if following else _label_of(content)
    offered = _offered_before(_before(text, marked), content, label)
    for sentence in split_sentences(text[following.end() if following else marked.end :]):
        offered += _offered_in(sentence, label) if len(sentence) <= LONGEST_ANSWER else []
    return tuple(value for value in dict.fromkeys(offered) if _competes(value, content))


def _before(text: str, marked: Marked) -> str:
    return text[max(0, marked.start - _NEARBY) : marked.start]


def _label_of(value: str) -> str:
    """The first word after a value, such as its unit."""
    found = re.search(r"[\d}] ?([%°]|(?<= )[^\W\d_]{2,})", value)
    return found[1] if found else ""


def _offered_before(before: str, content: str, label: str) -> list[str]:
    if not (joint := _OR_BEFORE.search(before)):
        return []
    sentence = "".join(split_sentences(before[: joint.start()])[-1:])
    for value in values_in(sentence)[-1:]:
        own_label = _label_of(sentence[value.start :])
        if len(listed := value.text.split(", ")) > 1 and all(map(parse_number, listed)):
            return listed
        # `90 minutes, or 1.5 hours` and `n = 8, or 4 pairs` say the same thing twice.
        is_last = own_label in ("", label) and len(sentence[value.end :].split()) <= bool(own_label)
        are_alike = own_label == label and parse_number(value.text) and parse_number(content)
        if is_last and (are_alike or not joint[1]):
            return [value.text]
    return []


def _offered_in(sentence: str, label: str) -> list[str]:
    """The value of a sentence that does nothing but offer one."""
    lead = _LEAD.match(sentence)
    if not lead or not _OFFERS.search(lead[0]):
        return []
    rest = sentence[lead.end() :].replace("</answer>", "").strip()
    rest = rest.removesuffix(")") if "(" in lead[0] else rest
    rest = re.split(r",? (?:if|depending|instead|too)\b|, (?=I\b|but\b)", rest)[0]
    if len(listed := re.split(r",? or |, ", rest.removesuffix("."))) > 1 and all(map(parse_number, listed)):
        return listed
    if re.search(r"(?i)\b(?:maybe|perhaps|possibly)\s$", lead[0]) and parse_number(first := rest.partition(" ")[0]):
        return [first]
    is_statement = re.search(r"[^\W\d_]{2} [^\W\d_]{2}", rest)  # as in `Actually, 4 is even`
    if is_statement or (label and _label_of(rest) not in ("", label)):
        return []
    return [rest] if parse_number(rest) or is_formula(without_label(rest)) else []


def _competes(value: str, content: str) -> bool:
    """Whether it could be another answer, and is not working, a rounding, or the same share as a percentage."""
    *left, value = sides(value)
    if left and ("=" in content or not re.fullmatch(r"[a-zA-Z]", left[0])):
        return False
    if canonical(value) == canonical(content):
        return False
    offered, given = parse_number(value), parse_number(content)
    if offered and given:
        places = [len(found) for found in re.findall(r"\.(\d+)", f"{value} {content}")]
        is_fraction = offered.is_fraction or given.is_fraction
        is_rounded = is_fraction and places and abs(offered.value - given.value) < Fraction(1, 10 ** places[0])
        is_share = (offered.value * 100 == given.value) or (given.value * 100 == offered.value)
        return not (is_rounded or (is_share and (is_fraction or bool(places))))
    if re.search(r"\.\d", value + content):
        return False
    return bool(offered) or (is_formula(value) and set(variables(value)) <= set(variables(content)))
