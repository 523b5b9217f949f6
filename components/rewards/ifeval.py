"""The 25 instructions of IFEval (Zhou et al. 2023), judged strictly, from a row's `instruction_id_list` and `kwargs`.

Its reference code differs in four ways. It counts sentences and capital words with NLTK's tokenizers, which need a
download. It reads keywords as regular expressions. It lets a response pass whose language cannot be told. And it
counts a random letter where the row names a sign such as `#`.
"""

import functools
import inspect
import json
import re
from collections.abc import Callable
from typing import Any

from components.data.cells import UnfitRow
from components.errors import did_you_mean
from components.utils.optional import require

_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\bMr)(?<!\bMrs)(?<!\bDr)(?<!\be\.g)(?<!\bi\.e)[.!?][\"')\]]?\s")
_READ_THE_LANGUAGE = ("language:response_language", "change_case:english_capital", "change_case:english_lowercase")
_RELATIONS = ("less than", "at least")


def check_for(name: object, arguments: object) -> Callable[[str], bool]:
    """Raises `UnfitRow` for an instruction that does not exist, or whose arguments do not suit it."""
    if not isinstance(name, str) or name not in _CHECKS:
        raise UnfitRow(f"IFEval has no instruction {name!r}. {did_you_mean(str(name), _CHECKS)}")
    if name in _READ_THE_LANGUAGE:
        require("langdetect", "'rlbaton[instructions]'", f"IFEval's {name}")
    given = arguments if isinstance(arguments, dict) else {}  # A table gives every row all keys, most of them null.
    values = {}
    for key, parameter in list(inspect.signature(_CHECKS[name]).parameters.items())[1:]:
        kind, value = getattr(parameter.annotation, "__origin__", parameter.annotation), given.get(key)
        values[key] = value = int(value) if isinstance(value, float) and value.is_integer() else value
        is_text = not isinstance(value, list) or all(isinstance(each, str) for each in value)
        if type(value) is not kind or not is_text or (key.endswith("relation") and value not in _RELATIONS):
            raise UnfitRow(f"{name} cannot have {key}={value!r}")
    return functools.partial(_CHECKS[name], **values)


def _holds(count: int, relation: str, limit: int) -> bool:
    return count < limit if relation == _RELATIONS[0] else count >= limit


def _occurrences(text: str, phrase: str, around: str = "") -> int:
    return len(re.findall(around + re.escape(phrase.strip()) + around, text, re.IGNORECASE))


def _divided(text: str, divider: str) -> list[str]:
    """The parts between dividers, or none if one in the middle is blank."""
    parts = [part.strip() for part in text.split(divider)]
    return [part for part in parts if part] if all(parts[1:-1]) else []


def _language_of(text: str) -> str | None:
    import langdetect

    detector = _detectors().create()
    detector.append(text)
    try:
        return str(detector.detect())
    except langdetect.LangDetectException:
        return None


@functools.cache
def _detectors() -> Any:
    from langdetect import PROFILES_DIRECTORY, DetectorFactory

    factory = DetectorFactory()
    factory.load_profile(PROFILES_DIRECTORY)
    factory.set_seed(0)
    return factory


def _has_keywords(text: str, keywords: list[str]) -> bool:
    return all(_occurrences(text, each) for each in keywords)


def _keyword_count(text: str, keyword: str, frequency: int, relation: str) -> bool:
    return _holds(_occurrences(text, keyword), relation, frequency)


def _avoids_words(text: str, forbidden_words: list[str]) -> bool:
    return not any(_occurrences(text, each, r"\b") for each in forbidden_words)


def _letter_count(text: str, letter: str, let_frequency: int, let_relation: str) -> bool:
    return _holds(_occurrences(text, letter), let_relation, let_frequency)


def _is_in_language(text: str, language: str) -> bool:
    return _language_of(text) == language


def _sentence_count(text: str, num_sentences: int, relation: str) -> bool:
    return _holds(sum(bool(each.strip()) for each in _SENTENCE_END.split(text)), relation, num_sentences)


def _paragraph_count(text: str, num_paragraphs: int) -> bool:
    return len(_divided(text, "***")) == num_paragraphs


def _word_count(text: str, num_words: int, relation: str) -> bool:
    return _holds(len(re.findall(r"\w+", text)), relation, num_words)


def _paragraph_opening(text: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    paragraphs = [each.split() for each in text.split("\n\n")]
    if sum(map(bool, paragraphs)) != num_paragraphs or not 1 <= nth_paragraph <= num_paragraphs:
        return False
    opening = "".join(paragraphs[nth_paragraph - 1][:1]).lstrip("'").lstrip('"')
    return re.split(r"""[.,?!'"]""", opening)[0].lower() == first_word.lower()


def _placeholder_count(text: str, num_placeholders: int) -> bool:
    return len(re.findall(r"\[[^\[\]\n]*\]", text)) >= num_placeholders


def _has_postscript(text: str, postscript_marker: str) -> bool:
    marker = re.escape(postscript_marker.strip()).replace(r"\.", r"\.\s?")
    return bool(re.search(marker, text, re.IGNORECASE))


def _bullet_count(text: str, num_bullets: int) -> bool:
    return len(re.findall(r"^[^\S\n]*(?:-|\*[^*])", text, re.MULTILINE)) == num_bullets


def _is_one_of_three(text: str) -> bool:
    return bool(re.search(r"My answer is (?:yes|no|maybe)\.", text))


def _highlight_count(text: str, num_highlights: int) -> bool:
    marked = (each for stars in (r"\*", r"\*\*") for each in re.findall(rf"{stars}([^\n*]*){stars}", text))
    return sum(bool(each.strip()) for each in marked) >= num_highlights


def _section_count(text: str, section_spliter: str, num_sections: int) -> bool:
    return len(re.findall(rf"{re.escape(section_spliter.strip())}\s?\d", text)) >= num_sections


def _is_json(text: str) -> bool:
    try:
        json.loads(re.sub(r"\A```(?:json|Json|JSON)?|```\Z", "", text))
    except (ValueError, RecursionError):
        return False
    return True


def _has_title(text: str) -> bool:
    titles = (line.partition("<<")[2].rpartition(">>")[0] for line in text.split("\n"))
    return any(title.lstrip("<").rstrip(">").strip() for title in titles)


def _gives_two_responses(text: str) -> bool:
    responses = _divided(text, "******")
    return len(responses) == len(set(responses)) == 2


def _repeats_prompt(text: str, prompt_to_repeat: str) -> bool:
    return text.lower().startswith(prompt_to_repeat.strip().lower())


def _ends_with(text: str, end_phrase: str) -> bool:
    return text.strip('"').lower().endswith(end_phrase.strip().lower())


def _capital_word_count(text: str, capital_frequency: int, capital_relation: str) -> bool:
    words = re.findall(r"\w+(?:[-.]\w+)*", text)
    return _holds(sum(map(str.isupper, words)), capital_relation, capital_frequency)


_CHECKS: dict[str, Callable[..., bool]] = {
    "keywords:existence": _has_keywords,
    "keywords:frequency": _keyword_count,
    "keywords:forbidden_words": _avoids_words,
    "keywords:letter_frequency": _letter_count,
    "language:response_language": _is_in_language,
    "length_constraints:number_sentences": _sentence_count,
    "length_constraints:number_paragraphs": _paragraph_count,
    "length_constraints:number_words": _word_count,
    "length_constraints:nth_paragraph_first_word": _paragraph_opening,
    "detectable_content:number_placeholders": _placeholder_count,
    "detectable_content:postscript": _has_postscript,
    "detectable_format:number_bullet_lists": _bullet_count,
    "detectable_format:constrained_response": _is_one_of_three,
    "detectable_format:number_highlighted_sections": _highlight_count,
    "detectable_format:multiple_sections": _section_count,
    "detectable_format:json_format": _is_json,
    "detectable_format:title": _has_title,
    "combination:two_responses": _gives_two_responses,
    "combination:repeat_prompt": _repeats_prompt,
    "startend:end_checker": _ends_with,
    "startend:quotation": lambda text: len(text) > 1 and text[0] == text[-1] == '"',
    "change_case:capital_word_frequency": _capital_word_count,
    "change_case:english_capital": lambda text: text.isupper() and _language_of(text) == "en",
    "change_case:english_lowercase": lambda text: text.islower() and _language_of(text) == "en",
    "punctuation:no_comma": lambda text: "," not in text,
}
