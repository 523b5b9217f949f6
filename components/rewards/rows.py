"""Rewards that read what they expect from a task's row, and grade each response by it."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, TypeVar

from components.data.cells import UnfitRow
from components.rewards.base import Reward
from components.rewards.scoring.failures import not_scored, refuse_tasks
from components.types import Episode, Score, Task
from components.utils.thinking import whole_response, without_thinking

Expected = TypeVar("Expected")

LONGEST_RESPONSE = 1_000_000
"""The most characters outside the thinking that a response may have and still be read."""


class RowChecked(Reward, Generic[Expected]):
    name: ClassVar[str]
    advice: ClassVar[str]
    """Tells the user what a row has to hold."""

    @abstractmethod
    def expected(self, task: Task) -> Expected:
        """Return what the row expects of a response, or raise `UnfitRow`."""

    def check(self, tasks: Sequence[Task]) -> None:
        faults = []
        for task in tasks:
            try:
                self.expected(task)
            except UnfitRow as fault:
                faults.append((task, str(fault)))
        refuse_tasks(faults, f"The {self.name} reward cannot use the data", self.advice)


class RowReward(RowChecked[Expected]):
    verifies = True

    @abstractmethod
    def grade(self, response: str, expected: Expected) -> Score:
        """Score the part of a response that is outside its thinking."""

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        scores = []
        for episode in episodes:
            try:
                scores.append(self.grade(said(episode), self.expected(episode.task)))
            except UnfitRow as fault:
                scores.append(not_scored(f"{episode.task.origin or episode.task.id}: {fault}"))
        return scores

    def reference(self, task: Task) -> str | None:
        return task.answer


def said(episode: Episode) -> str:
    """Return the response without its thinking, or "" if it is too long to read."""
    text = without_thinking(whole_response(episode))
    return text if len(text) <= LONGEST_RESPONSE else ""


def verdict(correct: bool, final_answer: str | None = None, **parts: float) -> Score:
    return Score(float(correct), correct, parts, final_answer)
