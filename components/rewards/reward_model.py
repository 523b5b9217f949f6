"""Rewards from trained reward models."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from components.errors import ConfigError
from components.judges.spec import RewardModelSpec
from components.rewards.base import Reward, by_group
from components.rewards.composite import Composite, can_run_on_any_rank
from components.rewards.rows import said
from components.rewards.scoring.failures import score_safely
from components.types import Episode, Score
from components.utils.curves import logistic

if TYPE_CHECKING:
    from components.judges.classifiers import SequenceClassifier, StepClassifier


@dataclass(frozen=True)
class _Classified(Reward):
    model: RewardModelSpec

    uses_rank_resources = True

    @functools.cached_property
    def _classifier(self) -> SequenceClassifier:
        from components.judges.classifiers import SequenceClassifier

        return SequenceClassifier(self.model)


class PreferenceModel(_Classified):
    """The mean chance of being preferred to the group's others, by a model that algo=gpm trained."""

    min_samples = 2

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        scores = []
        for group in by_group(episodes):
            if len(group) == 1:
                scores.append(Score(None, detail="a preference needs two responses or more"))
                continue
            chances = self._classifier.preferences([(episode.task, said(episode)) for episode in group])
            rates = ((chances.sum(dim=1) - 0.5) / (len(group) - 1)).tolist()
            scores += [Score(rate, parts={"win_rate": rate}) for rate in rates]
        return scores


@dataclass(frozen=True)
class RewardModel(_Classified):
    """A sequence classifier's output on the prompt and the response, or with several classes, the label's log-odds."""

    label: int = -1
    sigmoid: bool = False

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        scored = self._classifier([(episode.task, said(episode)) for episode in episodes], self.label)
        return [
            Score(logistic(value) if self.sigmoid else value, parts={"cut_to_fit": float(cut)}, success=value > 0)
            for value, cut in scored
        ]


class ProcessReward(Composite):
    """R = base + weight × the lowest, mean or last of the steps' scores, which a token classifier gives.

    A step ends at split, and thinking counts. With weight 0 the scores are only there for a shaper.
    """

    def __init__(
        self,
        model: RewardModelSpec,
        base: Any,
        weight: float = 0.0,
        summary: Literal["min", "mean", "last"] = "min",
        split: str = "\n",
        separator: str = "\n",
        label: int = -1,
    ) -> None:
        super().__init__({"base": base})
        if not split or not separator:
            raise ConfigError("reward.split and reward.separator cannot be empty. Use a line break, for example.")
        self.scores_steps = True
        self.model, self.weight, self.summary = model, weight, summary
        self.split, self.separator, self.label = split, separator, label

    @property
    def uses_rank_resources(self) -> bool:  # type: ignore[override]
        return can_run_on_any_rank(self)

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        steps = [self._steps(episode.response) for episode in episodes]
        pairs = [(each.task, [text for text, _ in own]) for each, own in zip(episodes, steps, strict=True)]
        values = self._classifier(pairs, self.separator, self.label)
        return list(map(self._joined, score_safely(self.parts["base"], episodes), steps, values))

    def _steps(self, response: str) -> list[tuple[str, int]]:
        """Return the text of each reasoning step, and the offset at which it ends."""
        ends = [*(found.span() for found in re.finditer(re.escape(self.split), response)), (len(response),) * 2]
        starts = [0, *(end for _, end in ends)]
        steps = [(response[start:stop], end) for start, (stop, end) in zip(starts, ends, strict=False)]
        return [(text, end) for text, end in steps if text.strip()]

    def _joined(self, outcome: Score, steps: list[tuple[str, int]], values: list[float]) -> Score:
        if outcome.reward is None:
            return outcome
        process = {"min": min(values), "mean": fmean(values), "last": values[-1]}[self.summary] if values else 0.0
        return replace(
            outcome,
            reward=outcome.reward + self.weight * process,
            parts={**outcome.parts, "process": process, "steps": len(values)},
            steps=tuple((end, value) for (_, end), value in zip(steps, values, strict=True)),
            success=outcome.succeeded,
        )

    @functools.cached_property
    def _classifier(self) -> StepClassifier:
        from components.judges.classifiers import StepClassifier

        return StepClassifier(self.model)
