"""RLCR's reward for a calibrated confidence (Damani et al. 2025)."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from components.rewards.answers.blocks import tagged
from components.rewards.composite import Composite
from components.rewards.rows import said
from components.rewards.scoring.failures import score_safely
from components.types import Episode, Score, Task

_CONFIDENCE = re.compile(r"\s*(\d{1,3}(?:\.\d{1,30})?|\.\d{1,30})\s*+(%?)\s*")


class Brier(Composite):
    """R = (1 + c + 1 - (q - c)²) / 2, for base's verdict c on the <answer> and the <confidence> q from 0 to 1.

    Without exactly one of each, R = 0.
    """

    def __init__(self, base: Any) -> None:
        super().__init__({"base": base})

    def reference(self, task: Task) -> str | None:
        return f"<answer>{super().reference(task)}</answer><confidence>1</confidence>"

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        texts = [said(episode) for episode in episodes]
        answers = [tagged(text, "answer") for text in texts]
        # The base must not take the confidence for the answer.
        shown = [
            replace(episode, response="</think>" + (found[0] if len(found) == 1 else ""), stop_reason=None)
            for episode, found in zip(episodes, answers, strict=True)
        ]
        scores = score_safely(self.parts["base"], shown)
        confidences = [_stated(text) if len(found) == 1 else None for text, found in zip(texts, answers, strict=True)]
        return list(map(_with_confidence, scores, confidences))


def _stated(response: str) -> float | None:
    found = tagged(response, "confidence")
    if len(found) != 1 or not (number := _CONFIDENCE.fullmatch(found[0])):
        return None
    confidence = float(number[1]) / (100 if number[2] else 1)
    return confidence if confidence <= 1 else None


def _with_confidence(score: Score, confidence: float | None) -> Score:
    if score.reward is None:
        return score
    correct = score.solved
    if confidence is None:
        return replace(score, reward=0.0, correct=correct, parts={"format": 0.0}, success=False)
    error = (confidence - correct) ** 2
    parts = {"format": 1.0, "brier": error, "confidence": confidence}
    return replace(
        score, reward=(2 + correct - error) / 2, correct=correct, parts=parts, success=correct, confidence=confidence
    )
