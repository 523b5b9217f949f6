"""The answer, letter for letter."""

from collections.abc import Sequence
from typing import Literal

from components.data.scripts import normal_form
from components.errors import ConfigError
from components.rewards.answers.extraction import final_words
from components.rewards.answers.notation import fold, trim_lines, without_text_commands
from components.rewards.answers.references import members_of
from components.rewards.base import Reward
from components.rewards.rows import said
from components.rewards.scoring.failures import not_scored, refuse_tasks
from components.types import Episode, Score, Task


class ExactReward(Reward):
    """1 when the answer is the reference's text, else 0. Thinking never counts.

    With `read="final"` the answer is what the response marks as such, or else all of it, and spacing, quotes, emphasis
    and a closing full stop are ignored. With `read="whole"` only the space around the response is.
    """

    verifies = True

    def __init__(self, read: Literal["final", "whole"] = "final", ignore_case: bool = True) -> None:
        if read not in ("final", "whole"):
            raise ConfigError(f"The exact reward cannot read {read!r}. Choose final or whole.")
        self.read = read
        self.ignore_case = ignore_case

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        return [self._score_one(episode) for episode in episodes]

    def check(self, tasks: Sequence[Task]) -> None:
        refuse_tasks(
            [(task, "the answer is missing") for task in tasks if not (task.answer or "").strip()],
            "The exact reward has no reference answer",
            "Fill it in, or choose a reward that needs none.",
        )
        refuse_tasks(
            [(task, "the answer is a list of texts") for task in tasks if self.read == "final" and _lists_texts(task)],
            "The exact reward compares with one text, but finds several",
            "Use reward=qa if each is an accepted answer, or reward.read=whole if the list itself is the answer.",
        )

    def reference(self, task: Task) -> str | None:
        return task.answer

    def _score_one(self, episode: Episode) -> Score:
        reference = episode.task.answer or ""
        if not reference.strip():
            return not_scored(f"{episode.task.origin or f'task {episode.task.id}'}: the answer is missing")
        text = said(episode)
        expected, answer = self._form(reference), self._form(text)
        if answer != expected and self.read == "final":
            marked = final_words(trim_lines(text), whole_line=any(mark in reference for mark in (". ", "! ", "?")))
            answer = self._form(marked or "")
            if answer != expected:
                answer = self._form(without_text_commands(answer))
        return Score(float(answer == expected), answer == expected, final_answer=answer or None)

    def _form(self, text: str) -> str:
        text = normal_form("NFC", text)
        if self.read == "final":
            return fold(text, ignore_case=self.ignore_case)
        return text.strip().casefold() if self.ignore_case else text.strip()


def _lists_texts(task: Task) -> bool:
    members = members_of(task)
    return isinstance(members, list) and len(members) > 1 and all(isinstance(member, str) for member in members)
