"""Instructions that a program can check."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from components.data.cells import UnfitRow, column, structured
from components.errors import did_you_mean
from components.rewards import ifeval
from components.rewards.json_schema import strict_json
from components.rewards.rows import RowReward
from components.types import Score, Task

Check = Callable[[str], bool]


def _words(text: str) -> int:
    return len(re.findall(r"\w+(?:['’-]\w+)*", text))


def _has(text: str, phrase: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(phrase)}(?!\w)", text, re.IGNORECASE))


def _is_json(text: str) -> bool:
    try:
        return isinstance(strict_json(text), dict | list)
    except ValueError:
        return False


_KINDS: dict[str, tuple[type, Callable[[str, Any], bool]]] = {
    "includes": (str, _has),
    "excludes": (str, lambda text, phrase: not _has(text, phrase)),
    "starts_with": (str, str.startswith),
    "ends_with": (str, str.endswith),
    "max_words": (int, lambda text, most: _words(text) <= most),
    "min_words": (int, lambda text, least: _words(text) >= least),
    "sentences": (int, lambda text, count: sum(map(bool, map(_words, re.split(r"[.!?]\s", text)))) == count),
    "paragraphs": (int, lambda text, count: len(re.split(r"\n\s*\n", text)) == count),
    "bullets": (int, lambda text, count: len(re.findall(r"^[ \t]*[-*•] \S", text, re.MULTILINE)) == count),
    "lowercase": (bool, lambda text, wanted: text.islower() == wanted),
    "uppercase": (bool, lambda text, wanted: text.isupper() == wanted),
    "commas": (bool, lambda text, wanted: ("," in text) == wanted),
    "json": (bool, lambda text, wanted: _is_json(text) == wanted),
}


@dataclass(frozen=True)
class Instructions(RowReward[list[Check]]):
    """The share of the row's instructions that the response follows, or with all_or_nothing, 1 for all.

    A response without a word follows none.
    """

    all_or_nothing: bool = False

    name = "instructions"
    advice = (
        'Give each row `instructions`, such as {"max_words": 20, "includes": ["river", "stone"]}, or IFEval\'s columns.'
    )

    def expected(self, task: Task) -> list[Check]:
        if names := structured(column(task, "instruction_id_list"), "instruction_id_list"):
            arguments = structured(column(task, "kwargs"), "kwargs")
            if not (isinstance(names, list) and isinstance(arguments, list) and len(names) == len(arguments)):
                raise UnfitRow("its instruction_id_list and kwargs are not two lists of one length")
            return list(map(ifeval.check_for, names, arguments))
        given = structured(column(task, "instructions", "constraints"), "the instructions' column")
        checks = []
        by_kind = given if isinstance(given, dict) else {}
        for kind, values in by_kind.items():
            if kind not in _KINDS:
                raise UnfitRow(f"there is no instruction {kind!r}. {did_you_mean(kind, _KINDS)}")
            if values is None:
                continue
            for value in values if isinstance(values, list) else [values]:
                if type(value) is not _KINDS[kind][0]:
                    raise UnfitRow(f"{kind} takes a value of the type {_KINDS[kind][0].__name__}, not {value!r}")
                checks.append(functools.partial(_follows, kind, value))
        if not checks:
            raise UnfitRow("it has no instructions")
        return list(checks)

    def reference(self, task: Task) -> str | None:
        """A bare answer is a whole response only if it follows some instruction."""
        is_response = task.answer and self.grade(task.answer, self.expected(task)).reward
        return task.solution or (task.answer if is_response else None)

    def grade(self, response: str, expected: list[Check]) -> Score:
        share = fmean(check(response.strip()) for check in expected) if _words(response) else 0.0
        correct = share == 1
        return Score(float(correct) if self.all_or_nothing else share, correct, {"followed": share}, success=correct)


def _follows(kind: str, value: Any, text: str) -> bool:
    return _KINDS[kind][1](text, value)
