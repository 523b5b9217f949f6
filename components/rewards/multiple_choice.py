"""One option of several."""

import re
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

from components.data.cells import UnfitRow, answer_of, column, structured
from components.rewards.answers.extraction import final_words
from components.rewards.answers.notation import fold, trim_lines, without_text_commands
from components.rewards.rows import RowReward, verdict
from components.types import Score, Task

_LETTER = re.compile(r"(?:(?:option|choice) )?\(?([a-z])(?:[).:]+ ?(.*)|)", re.DOTALL)


def options_of(task: Task) -> list[str]:
    """From a list, from ARC's `{"text": […]}`, or from the columns A, B and so on. Empty where the row has none."""
    options = structured(column(task, "choices", "options"), "the options' column")
    options = options.get("text") if isinstance(options, dict) else options
    if options is None:
        lettered = [column(task, letter) for letter in "abcdefghij"]
        options = lettered[: lettered.index(None)] if None in lettered else lettered
    if not isinstance(options, list) or len(options) > len(ascii_uppercase):
        raise UnfitRow("its options are not a list of at most 26")
    return [str(option) for option in options]


@dataclass(frozen=True)
class MultipleChoice(RowReward[tuple[str, list[str]]]):
    """1 when the final answer is the right option's letter, its text, or both. Naming several earns nothing."""

    answer_is: Literal["auto", "letter", "text", "index"] = "auto"

    name = "multiple_choice"
    advice = (
        "The answer is a letter or, with a `choices` column, an option's text or its index from 0. "
        "reward.answer_is says which, where that is not clear."
    )

    def expected(self, task: Task) -> tuple[str, list[str]]:
        answer, options = fold(answer_of(task)), [fold(option) for option in options_of(task)]
        letters = ascii_uppercase[: len(options) or None]
        given = structured(column(task, "choices", "options"), "the options' column")
        labels = [fold(str(label)) for label in given.get("label") or ()] if isinstance(given, dict) else []
        if answer in labels[: len(options)]:
            return letters[labels.index(answer)], options
        letter = answer.strip("()").upper()
        readings = {
            "letter": letter if len(letter) == 1 and letter in letters else None,
            "text": letters[options.index(answer)] if options.count(answer) == 1 else None,
            "index": dict(zip(map(str, range(len(options))), letters, strict=False)).get(answer),
        }
        meant = {letter for kind, letter in readings.items() if letter and self.answer_is in ("auto", kind)}
        if len(meant) != 1:
            raise UnfitRow(f"the answer {task.answer!r} {'could mean several options' if meant else 'is no option'}")
        return meant.pop(), options

    def reference(self, task: Task) -> str | None:
        return f"The answer is {self.expected(task)[0]}."

    def grade(self, response: str, expected: tuple[str, list[str]]) -> Score:
        right, options = expected
        answer = fold(final_words(trim_lines(response), whole_line=True) or "")
        chosen = _chosen(answer, options) or _chosen(fold(without_text_commands(answer)), options)
        return verdict(chosen == right, chosen)


def _chosen(answer: str, options: list[str]) -> str | None:
    if named := _LETTER.fullmatch(answer):
        letter, rest = named[1].upper(), fold(named[2] or "")
        place = ascii_uppercase.index(letter)
        # Without the options' texts, anything after the letter might offer another.
        if (not rest and (place < len(options) or not options)) or options[place : place + 1] == [rest]:
            return letter
    return ascii_uppercase[options.index(answer)] if options.count(answer) == 1 else None
