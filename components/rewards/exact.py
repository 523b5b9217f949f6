"""The answer, letter for letter."""

from collections.abc import Sequence

from components.rewards.answers.thinking import whole_response, without_thinking
from components.rewards.base import Reward
from components.types import Episode, Score


class ExactReward(Reward):
    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        verdicts = [without_thinking(whole_response(e)).strip() == e.task.answer for e in episodes]
        return [Score(float(correct), correct) for correct in verdicts]
