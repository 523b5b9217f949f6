"""The final answer against the reference, as mathematics."""

from collections.abc import Sequence
from typing import get_args

from components.bounds import Positive, PositiveInt
from components.errors import ConfigError, did_you_mean
from components.rewards.answers.comparison import Question, compare
from components.rewards.answers.extraction import Accept, final_value, final_words
from components.rewards.answers.formulas import canonical
from components.rewards.answers.notation import LONGEST_ANSWER, fold, tidy
from components.rewards.answers.references import Reference, read_reference
from components.rewards.base import Reward
from components.rewards.failures import not_scored, refuse_tasks
from components.rewards.rows import said
from components.rewards.symbolic.pool import WorkerPool
from components.rewards.symbolic.process import Limits, Verdict
from components.types import CUT_OFF, Episode, Failure, Score, StopReason, Task

_LEAST_MEMORY_MB = 256


class MathReward(Reward):
    """1 when the response's final answer equals the reference, else 0.

    Numbers and words are compared here, exactly. Formulas go to math-verify in worker processes, each comparison
    within `timeout` seconds and `memory_mb`. An answer that exceeds either is wrong.
    """

    verifies = True

    def __init__(
        self,
        accept: Accept = "any",
        allow_unevaluated: bool = False,
        timeout: Positive = 5.0,
        workers: PositiveInt = 2,
        memory_mb: PositiveInt = 2048,
    ) -> None:
        if accept not in get_args(Accept):
            raise ConfigError(f"The math reward cannot accept {accept!r}. {did_you_mean(accept, get_args(Accept))}")
        if not 0 < timeout <= 3600:
            raise ConfigError(f"The math reward's timeout is {timeout}. Set it above 0 and to at most 3600 seconds.")
        if workers < 1:
            raise ConfigError(f"The math reward has {workers} workers. Give it at least 1.")
        if memory_mb < _LEAST_MEMORY_MB:
            raise ConfigError(f"SymPy does not fit in memory_mb={memory_mb}. Set it to {_LEAST_MEMORY_MB} or more.")
        self.accept = accept
        self.allow_unevaluated = allow_unevaluated
        self._pool = WorkerPool(workers, Limits(timeout, memory_mb))

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        references = [read_reference(episode.task.answer) for episode in episodes]
        readings = [self._read(episode, reference) for episode, reference in zip(episodes, references, strict=True)]
        verdicts = self._pool.ask([outcome for _, outcome in readings if isinstance(outcome, Question)])
        return [
            _as_score(reference, answer, verdicts[outcome] if isinstance(outcome, Question) else outcome)
            for reference, (answer, outcome) in zip(references, readings, strict=True)
        ]

    def check(self, tasks: Sequence[Task]) -> None:
        refuse_tasks(
            [(task, fault) for task in tasks if (fault := read_reference(task.answer).fault)],
            "The math reward cannot read the reference answer",
            r"Give each a number, a formula or a few words, or mark the answer with \boxed{} or ####. "
            "For longer text, use reward=exact or your own reward.",
        )

    def reference(self, task: Task) -> str | None:
        return rf"\boxed{{{read_reference(task.answer).text}}}"

    def close(self) -> None:
        self._pool.close()

    def _read(self, episode: Episode, reference: Reference) -> tuple[str | None, Verdict | Question]:
        """The answer in its canonical form, and the verdict on it or the question that will decide."""
        if reference.fault:
            where = episode.task.origin or f"task {episode.task.id}"
            return None, Verdict(False, Failure.ERROR, f"{where}: {reference.fault}")
        text = tidy(said(episode))
        if reference.is_words:
            answer = final_words(text, self.accept, whole_line=". " in reference.text)
        else:
            cut_off = episode.stop_reason in (*CUT_OFF, StopReason.ABORTED)
            answer = final_value(text, self.accept, cut_off=cut_off)
        if answer is None or len(answer) > LONGEST_ANSWER:
            return None, Verdict(False)
        if reference.is_words:
            return fold(answer), Verdict(fold(answer) == fold(reference.text))
        outcome = compare(reference, answer, episode.task.prompt_text, allow_unevaluated=self.allow_unevaluated)
        return canonical(answer) or None, outcome if isinstance(outcome, Question) else Verdict(outcome)


def _as_score(reference: Reference, answer: str | None, verdict: Verdict) -> Score:
    if verdict.failure is Failure.ERROR:
        return not_scored(verdict.detail)
    if not reference.is_words and answer is not None:
        # Every spelling of the right answer takes the reference's, and no rejected one may, so that votes add up.
        expected = canonical(reference.text)
        answer = expected if verdict.equal else None if answer == expected else answer
    return Score(
        float(verdict.equal), verdict.equal, final_answer=answer, failure=verdict.failure, detail=verdict.detail
    )
