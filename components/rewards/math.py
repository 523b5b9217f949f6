"""The final answer against the reference, as mathematics."""

import re
from collections.abc import Sequence

from components.bounds import Positive
from components.rewards.answers.thinking import whole_response, without_thinking
from components.rewards.base import Reward
from components.types import Episode, Score


class MathReward(Reward):
    def __init__(self, timeout: Positive = 5.0) -> None:
        self.timeout = timeout

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        scores = []
        for episode in episodes:
            numbers = re.findall(r"-?\d+(?:\.\d+)?", without_thinking(whole_response(episode)))
            answer = numbers[-1] if numbers else None
            correct = answer is not None and answer == episode.task.answer
            scores.append(Score(float(correct), correct, final_answer=answer))
        return scores
