"""Several attempts at one question."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from components.envs.base import Env, Step
from components.rewards.functions.custom import as_reward
from components.rewards.scoring.failures import score_safely
from components.types import Episode, Score, Task
from components.utils.bounds import NonNegative, PositiveInt, Share
from components.utils.thinking import without_thinking


@dataclass
class VerifiedAttempts(Env):
    """The base class of environments that check answers to the task with a verifier of their own."""

    verifier: Any

    shared = ("verifier",)

    def __post_init__(self) -> None:
        self.verifier = as_reward(self.verifier)

    def reset(self, task: Task, seed: int) -> None:
        self._task = task
        self._scores: list[Score] = []

    def check(self, tasks: Sequence[Task]) -> None:
        self.verifier.check(tasks)

    def shut_down(self) -> None:
        self.verifier.close()

    def _is_right(self, action: str) -> bool:
        (score,) = score_safely(self.verifier, [Episode(self._task, response=action)])
        if score.reward is None:
            raise RuntimeError(f"env.verifier gave no verdict: {score.detail}")
        self._scores.append(score)
        return score.solved


@dataclass
class UnaryFeedback(VerifiedAttempts):
    """A wrong answer gets only `retry`. R = discount^t [right at turn t, from 0] - repetition × (1 - E / T), with T
    answers of which E differ. A reply without an answer costs no_answer.
    """

    attempts: PositiveInt = 5
    discount: Share = 0.5
    repetition: NonNegative = 0.5
    no_answer: NonNegative = 0.1
    retry: str = "That is wrong. Try again."

    def reset(self, task: Task, seed: int) -> None:
        super().reset(task, seed)
        self._answers: list[str] = []

    def step(self, action: str) -> Step:
        turn, right = len(self._scores), self._is_right(action)
        found = self._scores[-1].final_answer
        answer = "".join((found or ("" if self._reads_answers() else without_thinking(action))).lower().split())
        self._answers += [answer] if answer else []
        done = right or turn + 1 == self.attempts
        reward = self.discount**turn * right - self.no_answer * (not answer) - done * self._penalty()
        return Step(self.retry, reward, done, right, bool(answer), metrics={} if turn else {"first_right": right})

    def cut_short(self) -> Step:
        return Step(reward=-self._penalty(), correct=False)

    def _reads_answers(self) -> bool:
        """Whether the verifier extracts an answer from the reference. If not, the whole reply counts as the answer."""
        reference = Episode(self._task, response=self.verifier.reference(self._task) or "")
        return score_safely(self.verifier, [reference])[0].final_answer is not None

    def _penalty(self) -> float:
        return self.repetition * (1 - len(set(self._answers)) / len(self._answers)) if self._answers else 0.0


@dataclass
class TwoAttempts(VerifiedAttempts):
    """The second follows `revise`, which does not say whether the first was right.

    With c whether each is right, the first earns first × c1, and the second c2 + progress × (c2 - c1).
    """

    first: NonNegative = 1.0
    progress: NonNegative = 10.0
    revise: str = "There may be a mistake above. Check it, and give your final answer."

    def step(self, action: str) -> Step:
        right = self._is_right(action)
        if len(self._scores) == 1:
            return Step(self.revise, self.first * right, metrics={"first_right": right})
        before = self._scores[0].solved
        changes = {"corrected": right and not before, "spoiled": before and not right}
        return Step(reward=right + self.progress * (right - before), done=True, correct=right, metrics=changes)

    def cut_short(self) -> Step:
        """Treat a missing second answer as a wrong one."""
        return Step(reward=-self.progress * any(score.solved for score in self._scores), correct=False)
