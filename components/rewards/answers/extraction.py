"""The answer that a response commits to.

Boxes count first, then the last announced answer, then the last sentence that holds a value. The reference is never
consulted to choose among candidates, so a response cannot gain by offering more than one.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from components.rewards.answers.alternatives import is_fragment, offered_beside
from components.rewards.answers.formulas import canonical, result
from components.rewards.answers.markers import Marked, announcements, boxes
from components.rewards.answers.notation import LONGEST_ANSWER, fold
from components.rewards.answers.numbers import parse_number
from components.rewards.answers.sentences import HEDGE, SENTENCE_END, concluding_value, opening_value, split_sentences

Accept = Literal["any", "marked", "boxed"]

_RETRACTION = re.compile(r"(?i)\b(?:wait|actually|but|however|mistake|wrong|incorrect|correction|oops|sorry|no(?=,))\b")
_ENUMERATOR = re.compile(r"(?im)(?<=\n)\d{1,2}[.)] (?=\w)|\A1[.)] (?=[^\n]*\n2[.)] )|\bstep \d{1,2}\b:?|^- (?=[a-z])")
_OR_WORD_BEFORE = re.compile(r"(?i)(\w+) or $")
_OR_WORD_AFTER = re.compile(r"(?i)[ ,.(]{0,3}or (?:maybe |perhaps )?(\w+)[.)!]*$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Answer:
    """What a response puts forward. It is right only if all of that is."""

    values: tuple[str, ...]
    """One value, or the content of each different box."""
    others: tuple[str, ...] = ()
    """What it offers beside them, as in `or 4`."""


def final_answer(text: str, accept: Accept = "any", *, cut_off: bool = False, prompt: str = "") -> Answer | None:
    """The numbers or formulas that a tidied response gives as its answer, or None."""
    if boxed := boxes(text):
        return _boxed_answer(text, boxed, prompt)
    if accept == "boxed":
        return None
    read = (_read_value(text, marked) for marked in announcements(text))
    if stated := [marked for marked in read if marked]:
        value = _last_unless_contested(text, stated, canonical)
        return None if value is None else Answer((value,), offered_beside(text, stated[-1]))
    value = _last_conclusion(text, cut_off) if accept == "any" else None
    return None if value is None else Answer((value,))


def final_value(text: str, accept: Accept = "any") -> str | None:
    """The one number or formula that a tidied response gives, or None where it names two different numbers."""
    answer = final_answer(text, accept)
    if answer is None or len(answer.values) > 1 or any(map(parse_number, answer.others)):
        return None
    return answer.values[0]


def final_words(text: str, accept: Accept = "any", *, whole_line: bool = False) -> str | None:
    """The words that a response announces as its answer, to the end of the sentence; or else all of the response."""
    if boxed := boxes(text):
        last = boxed[-1]
        offered = [box.content for box in boxed]
        if (later := announcements(text, last.end)) and _RETRACTION.search(text, last.end):
            offered.append(_first_sentence(later[-1]).content)
        beside = (_OR_WORD_BEFORE.search(text[: last.start][-60:]), _OR_WORD_AFTER.match(text, last.end))
        offered += [match[1] for match in beside if match]
        is_one = None not in offered and len({fold(each or "") for each in offered}) == 1
        return last.content if is_one and not text.endswith("not ", 0, last.start) else None
    if accept == "boxed":
        return None
    if stated := [marked if whole_line else _first_sentence(marked) for marked in announcements(text)]:
        is_hedged = re.match(r"(?i)[\s,.(]{0,4}or\b", text[stated[-1].end :])
        return None if is_hedged else _last_unless_contested(text, stated, fold)
    return text if accept == "any" and text else None


def _boxed_answer(text: str, boxed: Sequence[Marked], prompt: str) -> Answer | None:
    # A question may use boxes as symbols of its own, which the working repeats.
    symbols = {box.content for box in boxes(prompt)}
    own = [box for box in boxed[:-1] if box.content not in symbols or _is_number(box)] + [boxed[-1]]
    if any(box.content is None or len(box.content) > LONGEST_ANSWER for box in own) or is_fragment(text, own[-1]):
        return None
    values = {canonical(box.content or ""): box.content or "" for box in own}
    return Answer(tuple(values.values()), offered_beside(text, own[-1]))


def _is_number(box: Marked) -> bool:
    return parse_number(box.content or "") is not None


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


def _last_unless_contested(text: str, stated: Sequence[Marked], key: Callable[[str], str]) -> str | None:
    """The last announced answer, unless an earlier one that is as formal differs from it and was not taken back."""
    if any(len(marked.content or "") > LONGEST_ANSWER for marked in stated):
        return None
    last = stated[-1]
    for earlier, later in reversed(list(pairwise(stated))):
        between = text[earlier.end : later.start]
        if key(earlier.content or "") != key(last.content or ""):
            if _RETRACTION.search(between) and not HEDGE.search(between):
                break
            if earlier.is_label >= last.is_label or HEDGE.search(between):
                return None
    return last.content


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
