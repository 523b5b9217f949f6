"""The one answer that a response commits to.

A box counts first, then the last announced answer, then the last sentence that holds a value. The reference is never
consulted to choose among candidates, so a response cannot gain by offering more than one.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal

from components.rewards.answers.formulas import canonical, result
from components.rewards.answers.markers import Marked, announcements, boxes
from components.rewards.answers.notation import LONGEST_ANSWER, fold
from components.rewards.answers.numbers import parse_number
from components.rewards.answers.sentences import (
    HEDGE,
    SENTENCE_END,
    concluding_value,
    opening_value,
    split_sentences,
    values_in,
)
from components.rewards.answers.units import SCALES

Accept = Literal["any", "marked", "boxed"]

_NEARBY = 200
_RETRACTION = re.compile(r"(?i)\b(?:wait|actually|but|however|mistake|wrong|incorrect|correction|oops|sorry|no(?=,))\b")
_SECOND_THOUGHT = re.compile(r"(?i)^(?:wait|actually|no|correction|oops|sorry)\b")
_STARTS_WITH_OR = re.compile(r"(?i)[\s,.(]{0,4}or\b")
_JOINED_BEFORE = re.compile(r"(?:[\d)}] ?(?:[-+*/^]|\\(?:times|cdot|div)) ?|[-\d]|\b(?:not|than) |\\(?:sqrt|frac)\{)$")
_JOINED_AFTER = re.compile(
    rf" ?(?:[-+*/^] ?[\d\\({{]|\d|\\(?:times|cdot|div|frac|sqrt|pi)\b|(?:,|and) -?\d|(?:{'|'.join(SCALES)})\b)"
)
_ENUMERATOR = re.compile(r"(?im)(?<=\n)\d{1,2}[.)] (?=\w)|\A1[.)] (?=[^\n]*\n2[.)] )|\bstep \d{1,2}\b:?|^- (?=[a-z])")


def final_value(text: str, accept: Accept = "any", *, cut_off: bool = False) -> str | None:
    """The number or formula that a tidied response gives as its answer, or None."""
    boxed = boxes(text)
    if accept == "boxed" and not boxed:
        return None
    read = (_read_value(text, marked) for marked in announcements(text, boxed[-1].end if boxed else 0))
    if stated := [*boxed, *(marked for marked in read if marked)]:
        return _settle(text, boxed, stated, canonical)
    return _last_conclusion(text, cut_off) if accept == "any" else None


def final_words(text: str, accept: Accept = "any", *, whole_line: bool = False) -> str | None:
    """The words that a response announces as its answer, to the end of the sentence; or else all of the response."""
    boxed = boxes(text)
    if boxed:
        stated = boxed
        later = announcements(text, boxed[-1].end)
        if later and _RETRACTION.search(text, boxed[-1].end):
            stated = [*boxed, _first_sentence(later[-1])]
    elif accept == "boxed":
        return None
    else:
        stated = [marked if whole_line else _first_sentence(marked) for marked in announcements(text)]
    if stated:
        return _settle(text, boxed, stated, fold)
    return text if accept == "any" and text else None


def _first_sentence(marked: Marked) -> Marked:
    content = marked.content or ""
    sentence = SENTENCE_END.split(content, maxsplit=1)[0]
    return replace(marked, content=sentence.strip(), end=marked.end - len(content) + len(sentence))


def _read_value(text: str, marked: Marked) -> Marked | None:
    marked = _first_sentence(marked)
    sentence = marked.content or ""
    value = opening_value(sentence)
    if value is None and not text[marked.end : marked.end + 4].strip(".!"):
        # Prose after a marker heads the working, unless the response ends with it.
        value = concluding_value(sentence)
    return None if value is None else replace(marked, content=value)


def _settle(text: str, boxed: Sequence[Marked], stated: Sequence[Marked], key: Callable[[str], str]) -> str | None:
    """The last stated answer, unless another stands beside it."""
    if any(marked.content is None or len(marked.content) > LONGEST_ANSWER for marked in stated):
        return None
    keys = [key(marked.content or "") for marked in stated]
    last = stated[-1]
    if boxed and (len(set(keys)) > 1 or _is_part_of_more(text, boxed[-1], keys[-1])):
        return None
    for (earlier, earlier_key), (later, _) in reversed(list(pairwise(zip(stated, keys, strict=True)))):
        between = text[earlier.end : later.start]
        if earlier_key != keys[-1]:
            if _RETRACTION.search(between) and not HEDGE.search(between):
                break
            if earlier.weight >= last.weight or HEDGE.search(between):
                return None
    if _offers_another(text[last.end :], keys[-1]):
        return None
    return (boxed[-1] if boxed else last).content


def _is_part_of_more(text: str, box: Marked, key: str) -> bool:
    """Whether the box holds a fragment of a formula, or the second of two alternatives."""
    before = text[max(0, box.start - _NEARBY) : box.start]
    if _JOINED_BEFORE.search(before) or _JOINED_AFTER.match(text, box.end):
        return True
    if re.search(r"(?i)\bor(?: maybe| perhaps| possibly)?\s$", before):
        return [canonical(value.text) for value in values_in(before.replace("\n", " "))[-1:]] != [key]
    return False


def _offers_another(tail: str, key: str) -> bool:
    """Whether the text after the answer goes on to a different one."""
    for index, sentence in enumerate(split_sentences(tail.replace("</answer>", " "))):
        if len(sentence) > LONGEST_ANSWER:
            continue
        if hedge := _STARTS_WITH_OR.match(sentence):
            other = concluding_value(sentence[hedge.end() :].strip(" ,)"))
            if (other is None and index == 0) or (other is not None and canonical(other) != key):
                return True
        elif hedge := HEDGE.search(sentence) or _SECOND_THOUGHT.match(sentence):
            # Calculations here check the answer. A lone value competes with it.
            others = values_in(sentence[hedge.end() :].strip(" ,)"))
            if len(others) == 1 and parse_number(others[0].text) and canonical(others[0].text) != key:
                return True
    return False


def _last_conclusion(text: str, cut_off: bool) -> str | None:
    if parse_number(whole := text.rstrip(".!")):
        return whole
    sentences = split_sentences(_ENUMERATOR.sub("", text))
    unfinished = cut_off and len(sentences) > 1 and not re.search(r"(?:[^\n].|\D)[.!?]$", text[-3:])
    conclusions = (
        (sentence, value)
        for index, sentence in enumerate(reversed(sentences))
        if (value := concluding_value(sentence, unfinished=unfinished and index == 0)) is not None
    )
    last = next(conclusions, None)
    if last is None:
        return None
    previous = next(conclusions, None)
    if previous is not None and _are_alternatives(previous, last):
        return None
    return last[1]


def _are_alternatives(previous: tuple[str, str], last: tuple[str, str]) -> bool:
    """Whether the last sentence offers a second value, by a hedge or by repeating the one before it word for word."""
    if canonical(previous[1]) == canonical(last[1]):
        return False
    if HEDGE.match(last[0]) or re.search(r"(?i)\b(?:could|might|may|can) also be\b", last[0]):
        return True
    if previous[0].startswith(("+ ", "- ")):  # the last line of a sum in columns
        return False
    results = [result(value) for _, value in (previous, last)]
    frames = [
        sentence.rpartition(end)[::2] for (sentence, _), end in zip((previous, last), results, strict=True) if end
    ]
    return all(map(parse_number, results)) and frames[0] == frames[1]
