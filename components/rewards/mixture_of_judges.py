"""CGPO's calibrated reward under constraints (Xu et al. 2024)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from components.rewards.composite import Composite
from components.rewards.scoring.failures import refuse_tasks, score_safely
from components.types import Episode, Score, Task
from components.utils.curves import logistic


class MixtureOfJudges(Composite):
    """R = sigmoid(base(response) - base(the row's own response)) if every constraint is a success, and else 0."""

    def __init__(self, base: Any, constraints: Mapping[str, Any]) -> None:
        super().__init__({"base": base, **constraints})

    def check(self, tasks: Sequence[Task]) -> None:
        super().check(tasks)
        refuse_tasks(
            [(task, "it has neither a solution nor an answer") for task in tasks if not self.reference(task)],
            "mixture_of_judges has no baseline response",
            "Give each row one, such as the starting model's, in a `solution` column.",
        )

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        # By object, since rows with one prompt may share an id and still have solutions of their own.
        tasks = {id(episode.task): episode.task for episode in episodes}
        baselines = [Episode(task, response=f"{self.reference(task)}") for task in tasks.values()]
        baseline = dict(zip(tasks, score_safely(self.parts["base"], baselines), strict=True))
        by_part = [score_safely(part, episodes) for part in self.parts.values()]
        return [
            _combined(dict(zip(self.parts, scores, strict=True)), baseline[id(episode.task)])
            for episode, *scores in zip(episodes, *by_part, strict=True)
        ]


def _combined(scores: dict[str, Score], baseline: Score) -> Score:
    tokens = sum(score.judge_tokens for score in scores.values())
    if failed := next((score for score in (baseline, *scores.values()) if score.reward is None), None):
        return Score(None, failure=failed.failure, detail=failed.detail, judge_tokens=tokens)
    base = scores.pop("base")
    calibrated = logistic((base.reward or 0) - (baseline.reward or 0))
    met = {name: float(score.succeeded) for name, score in scores.items()}
    parts = {"calibrated": calibrated, **met}
    return replace(base, reward=calibrated * all(met.values()), parts=parts, success=None, judge_tokens=tokens)
