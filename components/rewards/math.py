"""The final answer against the reference, as mathematics."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from components.errors import ConfigError, did_you_mean
from components.rewards.answers.comparison import Question, compare
from components.rewards.answers.extraction import Accept, Answer, final_answer, final_words
from components.rewards.answers.formulas import canonical, items, without_decoration
from components.rewards.answers.notation import LONGEST_ANSWER, fold, tidy
from components.rewards.answers.numbers import parse_number
from components.rewards.answers.references import Lists, Reference, read_references
from components.rewards.base import Reward
from components.rewards.rows import said
from components.rewards.scoring.failures import not_scored, refuse_tasks
from components.rewards.symbolic.pool import WorkerPool
from components.rewards.symbolic.process import Limits, Verdict
from components.types import CUT_OFF, Episode, Failure, Score, StopReason, Task
from components.utils.bounds import Positive, PositiveInt

_LEAST_MEMORY_MB = 256
_NO_ROOM_FOR_WORKING = 64
"""Under a limit of so few tokens, a response answers at once and is cut off while it rambles on."""
_MOST_VALUES = 12
"""The most values that one response may offer. Each may cost a symbolic comparison."""
_SEVERAL = re.compile(r"[,;]| (?:and|or) |\\pm")

_Way = list[bool | Question]
"""Comparisons that all have to hold."""


@dataclass(frozen=True)
class _Reading:
    """A response, as far as it can be judged without computer algebra."""

    reference: Reference
    given: str | None = None
    """Its answer, in a form that is equal for equal numbers."""
    ways: Sequence[_Way] = ()
    """It is right if any of these holds."""
    fault: str = ""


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
        workers: PositiveInt | None = None,
        memory_mb: PositiveInt = 2048,
        lists: Lists = "ask",
    ) -> None:
        if accept not in get_args(Accept):
            raise ConfigError(f"The math reward cannot accept {accept!r}. {did_you_mean(accept, get_args(Accept))}")
        if not 0 < timeout <= 3600:
            raise ConfigError(f"The math reward's timeout is {timeout}. Set it above 0 and to at most 3600 seconds.")
        if workers is not None and workers < 1:
            raise ConfigError(f"The math reward has {workers} workers. Give it at least 1.")
        if memory_mb < _LEAST_MEMORY_MB:
            raise ConfigError(f"SymPy does not fit in memory_mb={memory_mb}. Set it to {_LEAST_MEMORY_MB} or more.")
        self.accept, self.lists = accept, lists
        self.allow_unevaluated = allow_unevaluated
        self._pool = WorkerPool(workers, Limits(timeout, memory_mb))

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        readings = [self._read(episode) for episode in episodes]
        outcomes = (outcome for reading in readings for way in reading.ways for outcome in way)
        verdicts = self._pool.ask([outcome for outcome in outcomes if isinstance(outcome, Question)])
        return [_as_score(reading, verdicts) for reading in readings]

    def check(self, tasks: Sequence[Task]) -> None:
        refuse_tasks(
            [(task, fault) for task in tasks if (fault := read_references(task, self.lists)[0].fault)],
            "The math reward cannot read the reference answer",
            r"Give each a number, a formula or a few words, or mark the answer with \boxed{} or ####. "
            "For longer text, use reward=exact or your own reward.",
        )

    def reference(self, task: Task) -> str | None:
        return rf"\boxed{{{read_references(task, self.lists)[0].text}}}"

    def close(self) -> None:
        self._pool.close()

    def _read(self, episode: Episode) -> _Reading:
        task, text = episode.task, tidy(said(episode))
        references = read_references(task, self.lists)
        if fault := references[0].fault:
            return _Reading(references[0], fault=f"{task.origin or f'task {task.id}'}: {fault}")
        accept = accepted_from(episode, text, self.accept)
        given: str | None = None
        ways: list[_Way] = []
        for reference in references:
            if reference.is_words:
                words = final_words(text, accept, whole_line=". " in reference.text)
                if words is not None and len(words) <= LONGEST_ANSWER:
                    given = fold(words)
                    ways.append([_are_same_words(reference.text, words)])
            elif answer := final_answer(text, accept, cut_off=is_cut_off(episode), prompt=tidy(task.prompt_text)):
                ways += self._ways(reference, answer, task.prompt_text)
                is_one = len(answer.values) == 1 and not answer.others and len(answer.values[0]) <= LONGEST_ANSWER
                given = canonical(answer.values[0]) if is_one else None
        return _Reading(references[0], given or None, [way for way in ways if False not in way])

    def _ways(self, reference: Reference, answer: Answer, prompt: str) -> list[_Way]:
        """Each value has to equal the reference or, where that holds several, all of them together have to."""
        if len(answer.values) + len(answer.others) > _MOST_VALUES or max(map(len, answer.values)) > LONGEST_ANSWER:
            return []
        way = [compare(reference, value, prompt, allow_unevaluated=self.allow_unevaluated) for value in answer.values]
        ways = [way + [compare(reference, other, prompt, allow_unevaluated=True) for other in answer.others]]
        members = dict.fromkeys(item for value in (*answer.values, *answer.others) for item in items(value))
        if len(ways[0]) > 1 and reference.number is None and _SEVERAL.search(reference.text):
            ways.append([compare(reference, ", ".join(members), prompt, allow_unevaluated=self.allow_unevaluated)])
        return ways


def is_cut_off(episode: Episode) -> bool:
    return episode.stop_reason in (*CUT_OFF, StopReason.ABORTED)


def accepted_from(episode: Episode, text: str, accept: Accept) -> Accept:
    """Working that is cut off may end on any value, so its answer has to be marked."""
    has_no_working = 0 < episode.response_length <= _NO_ROOM_FOR_WORKING or parse_number(text) is not None
    return "marked" if accept == "any" and is_cut_off(episode) and not has_no_working else accept


def _are_same_words(reference: str, words: str) -> bool:
    """Spacing does not count in LaTeX, and `(B) east` gives both the option's letter and its text."""
    if "\\" in reference:
        return fold(reference).replace(" ", "") == fold(words).replace(" ", "")
    letter = re.match(r"\([A-E]\) ", words)
    return fold(reference) in map(fold, (words, without_decoration(words), letter[0] if letter else words))


def _as_score(reading: _Reading, verdicts: Mapping[Question, Verdict]) -> Score:
    if reading.fault:
        return not_scored(reading.fault)
    ways = [[verdicts[each] for each in way if isinstance(each, Question)] for way in reading.ways]
    expected = (fold if reading.reference.is_words else canonical)(reading.reference.text)
    # Every spelling of the right answer takes the reference's, and no rejected one may, so that votes add up.
    if any(all(verdict.equal for verdict in way) for way in ways):
        return Score(1.0, True, final_answer=expected)
    failed = next((verdict for way in ways for verdict in way if verdict.failure), Verdict(False))
    if failed.failure is Failure.ERROR:
        return not_scored(failed.detail)
    given = None if reading.given == expected else reading.given
    return Score(0.0, False, final_answer=given, failure=failed.failure, detail=failed.detail)
