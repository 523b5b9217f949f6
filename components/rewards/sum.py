"""A weighted sum of rewards."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from components.errors import ConfigError, did_you_mean
from components.rewards.composite import Composite
from components.rewards.scoring.failures import score_safely
from components.types import Episode, Score


class SumReward(Composite):
    """The sum of weight times part. Each part is logged unweighted, and one with weight 0 is only logged.

    A part that is None is left out, and one without a weight counts once. The verdict is that of the first part
    that gives one. Where a weighted part could not be scored, neither can the sum. An optional part may
    return None where it does not apply, and adds nothing there.
    """

    def __init__(
        self, parts: Mapping[str, Any], weights: Mapping[str, float] | None = None, optional: Sequence[str] = ()
    ) -> None:
        weights, self.optional = weights or {}, optional
        for name in (name for name in optional if name not in parts):
            raise ConfigError(f"The sum has no part {name} that could be optional. {did_you_mean(name, parts)}")
        for name, weight in weights.items():
            if name not in parts:
                raise ConfigError(f"The sum has a weight for {name}, but no such part. {did_you_mean(name, parts)}")
            if not math.isfinite(weight):
                raise ConfigError(f"The weight of {name} is {weight}. Set it to a finite number.")
        super().__init__(parts)
        self.weights = {name: weights.get(name, 1.0) for name in self.parts}
        if not any(self.weights.values()):
            raise ConfigError("The sum would always be 0. Give it at least one part with a weight other than 0.")

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        by_part = [score_safely(part, episodes) for part in self.parts.values()]
        return [self._add(dict(zip(self.parts, scores, strict=True))) for scores in zip(*by_part, strict=True)]

    def _add(self, scores: Mapping[str, Score]) -> Score:
        rewards = {name: score.reward for name, score in scores.items() if score.reward is not None}
        inner = {f"{name}/{key}": value for name, score in scores.items() for key, value in score.parts.items()}
        missing = [name for name in scores if name not in rewards and self.weights[name]]
        if any(self.weights[name] for name in rewards):
            missing = [name for name in missing if name not in self.optional or scores[name].failure]
        silent = f"the part {missing[0]} returned None; if it may, list it in reward.optional" if missing else ""
        failed = next((name for name in [*missing, *scores] if scores[name].failure), None)
        verdict = next((score for score in scores.values() if score.correct is not None), Score(None))
        return Score(
            None if missing else math.fsum(self.weights[name] * reward for name, reward in rewards.items()),
            correct=verdict.correct,
            parts=rewards | inner,
            weights=self.weights,
            final_answer=verdict.final_answer,
            success=next((score.succeeded for name, score in scores.items() if self.weights[name] > 0), None),
            confidence=next((score.confidence for score in scores.values() if score.confidence is not None), None),
            steps=next((score.steps for score in scores.values() if score.steps), ()),
            notes={f"{name}/{key}": text for name, score in scores.items() for key, text in score.notes.items()},
            judge_tokens=sum(score.judge_tokens for score in scores.values()),
            failure=None if failed is None else scores[failed].failure,
            detail=(silent or verdict.detail) if failed is None else f"{failed}: {scores[failed].detail}",
        )

    def summary_line(self) -> str:
        return " + ".join(f"{weight:g} × {name}" for name, weight in self.weights.items())
