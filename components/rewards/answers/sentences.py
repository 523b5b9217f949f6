"""Which value a sentence puts forward.

A sentence that offers several, or denies the one that it names, is returned whole. It then equals no reference.
"""

import re
from dataclasses import dataclass

from components.rewards.answers.formulas import canonical, result
from components.rewards.answers.notation import FUNCTIONS, LONGEST_ANSWER
from components.rewards.answers.numbers import parse_number
from components.rewards.answers.units import SCALES, known_unit

SENTENCE_END = re.compile(r"\n|(?<![.!?])[.!?]{1,3}(?:$|(?=\n)| (?![-+*/=]))")
HEDGE = re.compile(r"(?i)\b(?:or|alternatively|maybe|perhaps|possibly|(?:could|might|may|can) (?:also )?be)\b")

_WORD = re.compile(
    rf"""[("]?(?!(?:{FUNCTIONS})\b)(?:[^\W\d_]{{2,}}|[aAI](?=$|'))(?:[-/'.][^\W\d_]+)*(?:\^\{{?[23]\}}?)?[)",;:.]*"""
)
_OPERATOR = re.compile(r"[-+*/=<>^]|\\(?:times|div|cdot|approx)")
_PART = re.compile(r"(?:hal(?:f|ves)|thirds?|fourths?|fifths?|tenths?|hundredths?|factorial|squared|cubed|millions)")
_EXPLANATION = re.compile(r"(?i),? \(?(?:because|since|as shown)\b|, not\b")
_POINTS_BACK = re.compile(r"(?i)\d|^(?:this|that|it)(?: is|'s)$")
_ASIDE = re.compile(r"(?<=[\w%]) \([^()]{1,200}\)$")
_INTRODUCES = re.compile(
    r"(?i)(?:\b(?:is|are|was|were|be|equals?|equal to|gives?(?: us| you)?|gets?|got|makes?|made|has|have|had|yields?"
    r"|leaves|left with|needs?|costs?|takes?|earns?|pays?|spends?|total of|results? in|comes to|up to)|'s|:)"
    r"(?: about| approximately| exactly| only)? $"
)
_DENIES = re.compile(
    r"(?i)(?:\b(?:not|never|cannot|than|at least|at most|between|except|twice|half of|root of|square of)|n't)"
    r"(?: be| equal| equal to| exactly)? $"
)
_LEAD_IN = re.compile(r"(?i)(?:(?:about|approximately|exactly|simply|therefore|thus|indeed|equal to|USD|EUR),? )*\"?")
_DESCRIBES = re.compile(r" (?:is the|when|if|by|in|for|per|after|on|at|from|each|every|as)\b| to [a-z]++ ")
_ALTERNATIVE = re.compile(r"(?i)\b(?:or|maybe|perhaps|possibly|also be)\b")


@dataclass(frozen=True, slots=True)
class Value:
    """A stretch of mathematics inside a sentence."""

    text: str
    start: int
    end: int


def split_sentences(text: str) -> list[str]:
    return [sentence for part in SENTENCE_END.split(text) if (sentence := part.strip())]


def values_in(sentence: str) -> list[Value]:
    """The longest stretches without prose. Each keeps its unit, and `3, 4 or 5` stays one."""
    tokens = sentence.split(" ")
    is_maths = _classify(tokens)
    values, start, position = [], None, 0
    for index, token in enumerate(tokens):
        if is_maths[index] and start is None:
            start = position
        position += len(token) + 1
        ends = index + 1 == len(tokens) or not is_maths[index + 1] or (len(token) > 1 and token.endswith(":"))
        if start is not None and ends:
            text = sentence[start : position - 1].rstrip(',;:."').lstrip('"')
            if re.search(r"[\d\\]|\b[a-z] ?[-+*/^=] ?[a-z]\b", text):
                values.append(Value(text, start, position - 1))
            start = None
    return values


def _classify(tokens: list[str]) -> list[bool]:
    """For each token, whether it belongs to a formula."""
    bare = [not _WORD.fullmatch(token) and not _is_decoration(token) for token in tokens]
    is_maths: list[bool] = []
    depth = 0
    for index, token in enumerate(tokens):
        previous, following = (tokens[other] if 0 <= other < len(tokens) else "" for other in (index - 1, index + 1))
        word = token.rstrip(",;:")
        continues = index > 0 and is_maths[-1]
        follows_number = continues and (previous[-1:].isdigit() or previous[-1:] == "}" or previous in SCALES)
        is_maths.append(
            bare[index]
            or depth > 0
            or bool(_OPERATOR.fullmatch(previous) or _OPERATOR.fullmatch(following))
            or (continues and word in ("or", "and") and bool(following) and bare[index + 1])
            or (follows_number and bool(word in SCALES or known_unit(word) or _PART.fullmatch(word)))
        )
        depth = max(0, depth + token.count("{") - token.count("}"))
    return is_maths


def _is_decoration(token: str) -> bool:
    return token in ("✅", "✓", "✔", "✔️", "🎉", "😊", "👉", "•", "→", "=>", "->", r"\Rightarrow", r"\implies")


def _main_clause(sentence: str) -> str:
    """The sentence without the reason that it gives for its result."""
    reason = _EXPLANATION.search(sentence)
    if reason and _POINTS_BACK.search(sentence[: reason.start()]) and not HEDGE.search(sentence, reason.start()):
        sentence = sentence[: reason.start()]
    aside = _ASIDE.search(sentence)
    if aside and not HEDGE.search(aside[0]) and re.search(r"[a-z]{3}|\d ?[-+*=\\]", aside[0]):
        head = values_in(sentence[: aside.start()])
        if head and parse_number(result(head[-1].text)):
            return sentence[: aside.start()]
    return sentence


def opening_value(sentence: str) -> str | None:
    """The value that a sentence starts with, as it does after `The answer is`."""
    if len(sentence) > LONGEST_ANSWER:
        return sentence
    lead_in = _LEAD_IN.match(sentence)
    sentence = _main_clause(sentence[lead_in.end() if lead_in else 0 :])
    if parse_number(sentence):
        return sentence
    values = values_in(sentence)
    if not values or values[0].start > 0:
        return None
    first = values[0]
    if len(values) > 1 and not _DESCRIBES.search(sentence, first.end, values[1].start):
        return concluding_value(sentence)
    return _unless_hedged(sentence, values, first)


def concluding_value(sentence: str, *, unfinished: bool = False) -> str | None:
    """The result of a sentence's last calculation, its only value, or the one that it says something *is*.

    An `unfinished` sentence may have been about to name other values, so its only one does not count as such.
    """
    if len(sentence) > LONGEST_ANSWER:
        return None if unfinished else sentence
    sentence = _main_clause(sentence)
    values = values_in(sentence)
    if not values:
        return None
    stated = [value for value in values if "=" in value.text or _INTRODUCES.search(_before(sentence, value))]
    stated = stated or [value for value in values[:1] if sentence.startswith(" is the ", value.end)]
    if stated:
        chosen = stated[-1]
        if unfinished and chosen.text.endswith("="):
            return None
        # A value after the stated one may describe it (`18 eggs in 3 days`), but may not stand beside it.
        rivals = [value for value in values if value.start > chosen.start][:1]
        if rivals and not _DESCRIBES.search(sentence, chosen.end, rivals[0].start) and not _agree([chosen, *rivals]):
            return sentence
        return _unless_hedged(sentence, values, chosen)
    if unfinished and not HEDGE.search(sentence):
        return None
    return _unless_hedged(sentence, values, values[-1]) if _agree(values) else sentence


def _before(sentence: str, value: Value) -> str:
    return sentence[max(0, value.start - 40) : value.start]


def _agree(values: list[Value]) -> bool:
    return len({canonical(value.text) for value in values}) == 1


def _unless_hedged(sentence: str, values: list[Value], chosen: Value) -> str:
    if _DENIES.search(_before(sentence, chosen)):
        return sentence
    if hedge := HEDGE.search(sentence, chosen.end):
        others = [value for value in values if value.start >= hedge.end()]
        if (not others and hedge[0].lower() == "or") or not _agree([chosen, *others]):
            return sentence
    earlier = [value for value in values if value.end < chosen.start][-1:]
    if earlier and _ALTERNATIVE.search(sentence, earlier[0].end, chosen.start) and not _agree([*earlier, chosen]):
        return sentence
    return chosen.text
