"""Joins the reward that is trained with the verifier that says what is correct."""

from collections.abc import Sequence
from dataclasses import replace

from components.rewards.answers.thinking import OPEN_THINK
from components.rewards.base import Reward
from components.rewards.custom import as_reward
from components.rewards.failures import score_safely
from components.rewards.verifiers import AutoVerifier
from components.types import Episode, Score, Task


class Scorer:
    """Sets each episode's score: `reward` and `parts` from the reward, `correct` and `final_answer` from the verifier.

    Any reward can be the verifier. Where it gives no verdict of its own, a reward of 1 or more means correct.

    Set `template_opens_think` where the chat template ends the prompt with `<think>`. Rewards then see that tag at
    the start of the response; without it, thinking that was cut off would look like an answer.
    """

    def __init__(self, reward: Reward, verifier: object, *, template_opens_think: bool = False) -> None:
        self.reward = reward
        self.verifier = as_reward(verifier)
        self.template_opens_think = template_opens_think

    def score(self, episodes: Sequence[Episode]) -> None:
        shown = episodes
        if self.template_opens_think:
            shown = [replace(episode, response=OPEN_THINK + episode.response) for episode in episodes]
        scores = score_safely(self.reward, shown)
        trusts_reward = isinstance(self.verifier, AutoVerifier)
        unverified = [index for index, score in enumerate(scores) if score.correct is None or not trusts_reward]
        verdicts = score_safely(self.verifier, [shown[index] for index in unverified])
        for index, verdict in zip(unverified, verdicts, strict=True):
            scores[index] = _with_verdict(scores[index], verdict)
        for episode, score in zip(episodes, scores, strict=True):
            episode.score = score

    def check(self, tasks: Sequence[Task]) -> None:
        """Raise `DataError` for tasks that the reward or the verifier cannot score."""
        self.reward.check(tasks)
        self.verifier.check(tasks)

    def close(self) -> None:
        """Stop every worker, also after an exception in the middle of `score`."""
        try:
            self.reward.close()
        finally:
            self.verifier.close()


def _with_verdict(score: Score, verdict: Score) -> Score:
    correct = verdict.correct
    if correct is None and verdict.reward is not None:
        correct = verdict.reward >= 1
    score = replace(score, correct=correct, final_answer=verdict.final_answer)
    if verdict.failure and not score.failure:
        return replace(score, failure=verdict.failure, detail=f"verifier: {verdict.detail}")
    return score
