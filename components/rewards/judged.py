"""Rewards that a judge gives to each response by itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from annotated_types import Ge, Le

from components.data.cells import UnfitRow, answer_of, column, structured
from components.judges.base import Judge
from components.judges.question import YES_NO, Question
from components.rewards.base import Reward
from components.rewards.rows import RowChecked, said
from components.types import Episode, Score, Task

Tiers = Annotated[int, Ge(2), Le(101)]


@dataclass(frozen=True)
class Judged(Reward):
    judge: Judge

    def __post_init__(self) -> None:
        self.judge.require()

    @property
    def uses_rank_resources(self) -> bool:  # type: ignore[override]
        return not self.judge.url

    def check(self, tasks: Sequence[Task]) -> None:
        self.judge.check()
        super().check(tasks)


@dataclass(frozen=True)
class JudgeReward(Judged):
    """The judge's grade, from the lowest of its tiers as 0 to the highest as 1. It sees the row's answer, if any."""

    instructions: str = "Grade how well the response does what the prompt asks."
    tiers: Tiers = 5

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        scale = f"{self.instructions} 0 is the worst grade and {self.tiers - 1} the best."
        verdicts = self.judge.verdicts([Question(scale, _texts(each), _grades(self.tiers)) for each in episodes])
        return [verdict.applied_to(Score(int(verdict.choice or 0) / (self.tiers - 1))) for verdict in verdicts]


@dataclass(frozen=True)
class Criterion:
    text: str
    points: float
    critical: bool


@dataclass(frozen=True)
class Rubric(Judged, RowChecked[list[Criterion]]):
    """R = Σ points × score / Σ positive points, each criterion judged by itself on tiers from 0 to 1.

    A critical criterion that is missed, or met if its points are negative, makes R at most 0.
    """

    criteria: list[Any] = field(default_factory=list)
    tiers: Tiers = 2

    name = "rubric"
    advice = (
        'Give each row a `rubric`: a list of texts, or of {"criterion": …, "points": …}. '
        "reward.criteria holds for all rows."
    )

    def expected(self, task: Task) -> list[Criterion]:
        criteria = [*map(_criterion, self.criteria), *criteria_of(task)]
        if not any(criterion.points > 0 for criterion in criteria):
            raise UnfitRow("it has no criterion with positive points")
        return criteria

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        rubrics = [self.expected(episode.task) for episode in episodes]
        how = f"How far does the response meet the criterion, from 0 (not at all) to {self.tiers - 1} (fully)?"
        asked = ("Does the response meet the criterion?", YES_NO) if self.tiers == 2 else (how, _grades(self.tiers))
        questions = [
            Question(asked[0], _texts(episode, reference=False) | {"criterion": criterion.text}, asked[1])
            for episode, rubric in zip(episodes, rubrics, strict=True)
            for criterion in rubric
        ]
        levels = {"yes": 1.0, "no": 0.0} | {grade: int(grade) / (self.tiers - 1) for grade in _grades(self.tiers)}
        waiting, scores = iter(self.judge.verdicts(questions)), []
        for rubric in rubrics:
            verdicts = [next(waiting) for _ in rubric]
            # Without a verdict a criterion is at its worst: missed, or met if its points are negative.
            judged = zip(verdicts, rubric, strict=True)
            score = _total(
                rubric, [levels.get(verdict.choice or "", float(each.points < 0)) for verdict, each in judged]
            )
            for verdict in verdicts:
                score = verdict.applied_to(score)
            scores.append(score)
        return scores


@dataclass(frozen=True)
class NextSegment(Judged, RowChecked[str]):
    """1 if the judge finds that the prediction says what the next sentences begin with (RLPT, Li et al. 2025)."""

    name = "next_segment"
    advice = "The answer is the next sentence, and a `following` column may hold a few more. data=segments has both."

    def expected(self, task: Task) -> str:
        return str(column(task, "following") or answer_of(task))

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        asked = "Does the prediction mean the same as a beginning of the reference, of one whole sentence or more?"
        texts = [{"reference": self.expected(each.task), "prediction": said(each).strip()} for each in episodes]
        verdicts = iter(self.judge.verdicts([Question(asked, each, YES_NO) for each in texts if each["prediction"]]))
        scores = []
        for each in texts:
            verdict = next(verdicts) if each["prediction"] else None
            agreed = verdict is not None and verdict.choice == "yes"
            scores.append(verdict.applied_to(Score(float(agreed), agreed)) if verdict else Score(0.0, False))
        return scores


def criteria_of(task: Task) -> list[Criterion]:
    given = structured(column(task, "rubric", "rubrics", "criteria"), "the rubric") or []
    lines = [line for line in given.splitlines() if line.strip()] if isinstance(given, str) else given
    if not isinstance(lines, list):
        raise UnfitRow("the rubric is not a list")
    return [_criterion(line) for line in lines]


def _criterion(given: Any) -> Criterion:
    fields = {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else {}
    text = fields.get("criterion", fields.get("description", given))
    points = fields.get("points", fields.get("weight", 1))
    if not isinstance(text, str) or not isinstance(points, int | float):
        raise UnfitRow(f"the criterion {given!r} needs a text, and a number as its points")
    return Criterion(text, float(points), bool(fields.get("critical")))


def _total(rubric: Sequence[Criterion], levels: Sequence[float]) -> Score:
    judged = list(zip(rubric, levels, strict=True))
    reward = sum(each.points * level for each, level in judged) / sum(max(each.points, 0) for each in rubric)
    vetoed = any(each.critical and level == (each.points < 0) for each, level in judged)
    return Score(min(reward, 0.0) if vetoed else reward, parts={"vetoed": float(vetoed)})


def _grades(tiers: int) -> list[str]:
    return [str(grade) for grade in range(tiers)]


def _texts(episode: Episode, *, reference: bool = True) -> dict[str, str]:
    answer = {"reference": episode.task.answer} if reference and episode.task.answer else {}
    return {"prompt": episode.task.prompt_text, **answer, "response": said(episode)}
