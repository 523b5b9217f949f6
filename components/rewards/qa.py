"""Short answers to questions, compared as SQuAD does (Rajpurkar et al. 2016)."""

import contextlib
import re
import string
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from components.data.cells import UnfitRow, column, structured
from components.rewards.answers.extraction import final_words
from components.rewards.answers.notation import trim_lines, without_text_commands
from components.rewards.rows import RowReward
from components.types import Score, Task

_ANSWER_FIELDS = ("text", "value", "target", "aliases")
"""Of an answer that is an object, as in SQuAD, TriviaQA and Search-R1."""
_PUNCTUATION = re.compile(
    rf"(?P<kept>(?<![\w-])-(?=\d)|(?<=\d)[./](?=\d)|(?<=\bc)(?:\+\+|#))|[{re.escape(string.punctuation)}‘’“”]"
)


@dataclass(frozen=True)
class QuestionAnswering(RowReward[list[str]]):
    """The best match with any accepted answer, without case, punctuation and articles: 1 or 0, or the words' F1.

    Unlike in SQuAD, a number keeps its sign, point and slash.
    """

    metric: Literal["match", "f1"] = "match"

    name = "qa"
    advice = "Give each row an answer, or a list of accepted ones."

    def expected(self, task: Task) -> list[str]:
        accepted: list[object] = []
        for given in (task.answer, column(task, "answers", "golden_answers", "aliases")):
            with contextlib.suppress(UnfitRow):  # An answer may well begin with a bracket.
                given = structured(given, "the answer")
            for each in [given.get(name) for name in _ANSWER_FIELDS] if isinstance(given, dict) else [given]:
                accepted += each if isinstance(each, list) else [each]
        if not (answers := [str(answer) for answer in accepted if answer is not None and normalised(str(answer))]):
            raise UnfitRow("the answer is missing, or holds only articles and punctuation")
        return answers

    def reference(self, task: Task) -> str | None:
        return self.expected(task)[0]

    def grade(self, response: str, expected: list[str]) -> Score:
        whole_line = any(". " in answer for answer in expected)
        words = normalised(final_words(trim_lines(response), whole_line=whole_line) or "")
        accepted = [normalised(answer) for answer in expected]
        correct, f1 = words in accepted, max(_f1(words, answer) for answer in accepted)
        final_answer = " ".join(accepted[0] if correct else words) or None
        return Score(f1 if self.metric == "f1" else float(correct), correct, {"f1": f1}, final_answer)


def normalised(text: str) -> list[str]:
    bare = _PUNCTUATION.sub(lambda found: found["kept"] or "", without_text_commands(text).lower())
    return [word for word in bare.split() if word not in ("a", "an", "the")]


def _f1(found: list[str], wanted: list[str]) -> float:
    return 2 * (Counter(found) & Counter(wanted)).total() / (len(found) + len(wanted))
