"""Rewards for a policy that judges: Critique-Coder's (Ruan et al. 2025) and RM-R1's (Chen et al. 2025)."""

import re

from components.data.cells import UnfitRow, answer_of
from components.rewards.rows import RowReward, verdict
from components.types import Score, Task

_LABELS = dict.fromkeys(("true", "t", "yes", "1"), True) | dict.fromkeys(("false", "f", "no", "0"), False)
_TRUTH = re.compile(r"\\conclusion\{\s*(t|f)\w*\s*\}|\b(?<!not )(true|false)\b", re.IGNORECASE)
_TAIL = 80


class CritiqueVerdict(RowReward[bool]):
    """1 when the last True or False equals the row's label. A last line that has both earns 0."""

    name = "critique_verdict"
    advice = "The answer says whether the solution in the prompt is right: true or false."

    def expected(self, task: Task) -> bool:
        if (label := _LABELS.get(answer_of(task).strip().lower())) is None:
            raise UnfitRow(f"the answer {task.answer!r} is neither true nor false")
        return label

    def reference(self, task: Task) -> str | None:
        return str(self.expected(task))

    def grade(self, response: str, expected: bool) -> Score:
        lines = ({_LABELS["".join(each).casefold()] for each in _TRUTH.findall(line)} for line in response.splitlines())
        stated = next((found for found in reversed(list(lines)) if found), set())
        return verdict(stated == {expected}, str(*stated) if len(stated) == 1 else None)


class PreferenceVerdict(RowReward[str]):
    """+1 when the last 80 characters hold the right one of [[A]] and [[B]] and not the other, and else -1."""

    name = "preference_verdict"
    advice = "The answer names the better of the prompt's two responses: A or B."

    def expected(self, task: Task) -> str:
        if (label := answer_of(task).strip("[] ").upper().removeprefix("MODEL_")) not in ("A", "B"):
            raise UnfitRow(f"the answer {task.answer!r} is neither A nor B")
        return label

    def reference(self, task: Task) -> str | None:
        return f"[[{self.expected(task)}]]"

    def grade(self, response: str, expected: str) -> Score:
        named = [letter for letter in "AB" if f"[[{letter}]]" in response[-_TAIL:]]
        correct = named == [expected]
        return Score(1.0 if correct else -1.0, correct, final_answer=named[0] if len(named) == 1 else None)
