"""Verifiers that are not rewards in their own right."""

from collections.abc import Sequence

from components.rewards.answers.references import members_of, reads_as_maths
from components.rewards.base import Reward
from components.rewards.exact import ExactReward
from components.rewards.math import MathReward
from components.rewards.scoring.decimal_commas import with_either_mark
from components.types import Episode, Score, Task
from components.utils.bounds import Positive


class AutoVerifier(Reward):
    """`math` where the reference reads as maths, `exact` for other text, and no verdict without a reference.

    The scorer asks it only about the episodes on which the reward gave no verdict.
    """

    def __init__(self, timeout: Positive = 5.0) -> None:
        self.math = MathReward(timeout=timeout)
        self.exact = ExactReward()

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        chosen = [self._choose(episode.task) for episode in episodes]
        scores = [Score(None)] * len(episodes)
        for verifier in (self.math, self.exact):
            indices = [index for index, choice in enumerate(chosen) if choice is verifier]
            own = [episodes[index] for index in indices]
            for index, score in zip(indices, with_either_mark(verifier, own, verifier.score(own)), strict=True):
                scores[index] = score
        return scores

    def close(self) -> None:
        self.math.close()

    def _choose(self, task: Task) -> Reward | None:
        """A list or an object could mean several things, so it gets no verdict."""
        if task.answer is None or not task.answer.strip() or members_of(task) is not None:
            return None
        return self.math if reads_as_maths(task.answer) else self.exact


class NoVerifier(Reward):
    """Gives neither a verdict nor a reward."""

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        return [Score(None)] * len(episodes)


class EnvReward(Reward):
    """Adds nothing to the rewards of the turns."""

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        verdicts = [episode.outcome.correct if episode.outcome else None for episode in episodes]
        return [Score(0.0, correct, success=correct) for correct in verdicts]
