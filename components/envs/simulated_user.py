"""A consultation with a user whom another model plays, as in DoctorAgent-RL (Feng et al. 2025)."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from components.data.cells import column
from components.envs.base import Ask, Asks, Env, Step
from components.errors import ConfigError
from components.rewards.answers.blocks import tagged
from components.rewards.scoring.failures import refuse_tasks
from components.types import Task
from components.utils.bounds import PositiveInt
from components.utils.thinking import without_thinking

_FORM = (
    "Ask one question, as <answer>QUESTION?</answer>, or conclude with "
    "<answer>Diagnosis: CAUSE Recommendation: ADVICE</answer>."
)
_UNKNOWN = "I do not know."
_PLAYING = (
    "You know only this about your case: {profile}\n\nAnswer the question in one sentence. "
    f"If it asks for something else, say only: {_UNKNOWN}" + "\n\n{question}"
)
_REPEAT = (
    "Earlier questions:\n{earlier}\n\nNew question: {question}\n\nDoes it repeat an earlier one? Reply with Yes or No."
)
_GRADE = (
    "Reference: {reference}\n\nCandidate: {candidate}\n\nHow well do they agree, from 0 to 5? Reply with one digit."
)
_CONCLUSION = re.compile(r"Diagnosis:(.*?)(?:Recommendation:(.*))?$", re.DOTALL | re.IGNORECASE)
_POOR, _UNANSWERED, _OUT_OF_TURNS, _JUDGE_TOKENS = -2.0, -1.0, -5.0, 8


@dataclass
class SimulatedUser(Env):
    """`models.user` answers greedily from the row's hidden `profile`. The budget of turns is uniform, and is shown.

    A turn earns, by the first that holds: -2 for a bad format; for a diagnosis, what `models.judge` gives it and the
    advice, each from 0 to 5; -5 at the budget; -2 without exactly one "?"; -2 for a repeat; -1 if the user cannot
    answer; and else 1. A diagnosis with at least 4 counts as correct.
    """

    min_turns: PositiveInt = 2
    max_turns: PositiveInt = 10
    reply_tokens: PositiveInt = 64
    roles = ("user", "judge")

    def __post_init__(self) -> None:
        if self.min_turns > self.max_turns:
            raise ConfigError(f"env.min_turns={self.min_turns} is above env.max_turns={self.max_turns}.")

    def check(self, tasks: Sequence[Task]) -> None:
        faults = [(task, "it has no answer") for task in tasks if not (task.answer or task.solution)]
        refuse_tasks(faults, "The judge has no diagnosis to compare with", "Give each row an answer and a `profile`.")

    def reset(self, task: Task, seed: int) -> str:
        self._task, self._asked = task, list[str]()
        self._left = random.Random(seed).randint(self.min_turns, self.max_turns)
        return f"{task.prompt_text}\n\nFind out what is wrong. {_FORM} You have {self._left} turns."

    def step(self, action: str) -> Asks[Step]:
        self._left -= 1
        replies = tagged(without_thinking(action), "answer")
        if len(replies) != 1:
            return self._went_on(Step(_FORM, _POOR, valid=False))
        if conclusion := _CONCLUSION.search(question := replies[0].strip()):
            diagnosis = yield from _graded(conclusion[1], self._task.answer or self._task.solution)
            advice = yield from _graded(conclusion[2], column(self._task, "advice", "recommendation"))
            return Step(reward=diagnosis + advice, done=True, correct=diagnosis >= 4, metrics={"diagnosis": diagnosis})
        if not self._left:
            return self._went_on(Step(reward=_OUT_OF_TURNS))
        if question.count("?") != 1:
            return self._went_on(Step("Please ask exactly one question.", _POOR))
        if (yield from self._is_repeat(question)):
            return self._went_on(Step("You have asked that already.", _POOR))
        self._asked.append(question)
        profile = column(self._task, "profile") or self._task.prompt_text
        reply = (yield Ask("user", _PLAYING.format(profile=profile, question=question), self.reply_tokens)).text.strip()
        cannot_answer = not reply or _UNKNOWN[:-1].casefold() in reply.casefold()
        return self._went_on(Step(reply or _UNKNOWN, _UNANSWERED if cannot_answer else 1.0))

    def cut_short(self) -> Step:
        return Step(reward=_OUT_OF_TURNS, correct=False)

    def _went_on(self, step: Step) -> Step:
        return replace(
            step, observation=f"{step.observation} Turns left: {self._left}.", done=not self._left, correct=False
        )

    def _is_repeat(self, question: str) -> Asks[bool]:
        if not self._asked or question in self._asked:
            return bool(self._asked)
        verdict = yield Ask("judge", _REPEAT.format(earlier="\n".join(self._asked), question=question), _JUDGE_TOKENS)
        return verdict.text.strip().casefold().startswith("yes")


def _graded(candidate: str | None, reference: object) -> Asks[int]:
    """It is 0 if either is missing, or the judge gives no grade."""
    if not (candidate and candidate.strip() and reference):
        return 0
    verdict = yield Ask("judge", _GRADE.format(reference=reference, candidate=candidate.strip()), _JUDGE_TOKENS)
    return int(grade[0]) if (grade := re.search(r"\b[0-5]\b", verdict.text)) else 0
