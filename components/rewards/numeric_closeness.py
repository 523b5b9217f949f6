"""A number that is nearly right (Wu et al. 2025, equation 2)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from components.data.cells import UnfitRow, answer_of
from components.rewards.answers.extraction import final_value
from components.rewards.answers.formulas import result
from components.rewards.answers.notation import tidy
from components.rewards.answers.numbers import parse_number
from components.rewards.math import accepted_from
from components.rewards.rows import RowReward, said
from components.types import Episode, Score, Task
from components.utils.bounds import NonNegative


@dataclass(frozen=True)
class NumericCloseness(RowReward[Fraction]):
    """R = 1 - min(|a - b|, 1) / 2 - min(|a - b| / (|b| + 1e-6), 1) / 2 for the answer a and the reference b.

    No number earns 0. It is correct within tolerance times the larger of |b| and 1.
    """

    tolerance: NonNegative = 1e-4

    name = "numeric_closeness"
    advice = "Give each row a number as its answer."

    def expected(self, task: Task) -> Fraction:
        if (number := _number(answer_of(task))) is None:
            raise UnfitRow(f"the answer {task.answer!r} is not a number")
        return number

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        return super().score([_without_unfinished_working(episode) for episode in episodes])

    def grade(self, response: str, expected: Fraction) -> Score:
        if (found := _number(result(final_value(tidy(response)) or ""))) is None:
            return Score(0.0, False)
        error = abs(found - expected)
        reward = 1 - min(error, Fraction(1)) / 2 - min(error / (abs(expected) + Fraction(1, 10**6)), Fraction(1)) / 2
        correct = error <= Fraction(self.tolerance) * max(abs(expected), Fraction(1))
        return Score(float(reward), correct, final_answer=str(expected if correct else found))


def _without_unfinished_working(episode: Episode) -> Episode:
    text = tidy(said(episode))
    has_answer = final_value(text, accepted_from(episode, text, "any")) is not None
    return episode if has_answer else replace(episode, response="")


def _number(text: str) -> Fraction | None:
    number = parse_number(tidy(text).removesuffix(".").strip())
    return None if number is None else number.value
