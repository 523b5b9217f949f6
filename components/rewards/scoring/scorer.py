"""Joins the reward that is trained with the verifier that says what is correct, and any reward that is watched."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from components.rewards.base import Reward
from components.rewards.functions.custom import as_reward
from components.rewards.scoring.failures import checked, score_safely
from components.rewards.verifiers import AutoVerifier
from components.types import Episode, Group, Score, Stateful, Task
from components.utils.cores import scoring_alone

if TYPE_CHECKING:
    from components.models.run_context import RunContext

ScoreWith = Callable[[Reward, Sequence[Episode]], list[Score]]


class Scorer:
    """Sets each episode's score: `reward` and `parts` from the reward, `correct` and `final_answer` from the verifier.

    Any reward can be the verifier. Where it gives no verdict of its own, a reward of 1 or more means correct.

    `thinking_opening` is what the chat template writes of a think block at the end of the prompt. Rewards see it at
    the start of the response; without it, thinking that was cut off would look like an answer.
    """

    def __init__(self, reward: Reward, verifier: object, watch: object = None, *, thinking_opening: str = "") -> None:
        self.reward = reward
        self.verifier = as_reward(verifier)
        self.watch = None if watch is None else as_reward(watch)
        self.thinking_opening = thinking_opening

    @property
    def rewards(self) -> dict[str, Reward]:
        """The reward, the verifier and any watched reward, by config key."""
        return {"reward": self.reward, "verifier": self.verifier} | ({"watch": self.watch} if self.watch else {})

    @property
    def stateful(self) -> bool:
        return any(isinstance(reward, Stateful) for reward in self.rewards.values())

    def with_reward(self, reward: Reward) -> Scorer:
        other = copy.copy(self)
        other.reward = reward
        return other

    def measure(self, groups: Sequence[Group], run_context: RunContext) -> None:
        for reward in self.rewards.values():
            reward.measure(groups, run_context)

    def score(self, episodes: Sequence[Episode], score_reward: ScoreWith | None = None) -> None:
        """`score_reward` takes the place of `score_with` for the reward itself, which may be shared out."""
        shown = episodes
        if self.thinking_opening:
            shown = [self._with_opening(episode) for episode in episodes]
        scores = (score_reward or score_with)(self.reward, shown)
        trusts_reward = isinstance(self.verifier, AutoVerifier)
        unverified = [index for index, score in enumerate(scores) if score.correct is None or not trusts_reward]
        verdicts = score_with(self.verifier, [shown[index] for index in unverified])
        for index, verdict in zip(unverified, verdicts, strict=True):
            scores[index] = _with_verdict(scores[index], verdict)
        if self.watch:
            for index, watched in enumerate(score_with(self.watch, shown)):
                scores[index] = _joined(replace(scores[index], watched=watched.reward), watched, "watch")
        for episode, seen, score in zip(episodes, shown, scores, strict=True):
            added = len(seen.response) - len(episode.response)
            score = checked(_with_outcome(score, episode.outcome), "the environment") if episode.outcome else score
            episode.score = replace(score, steps=tuple((end - added, value) for end, value in score.steps))

    def _with_opening(self, episode: Episode) -> Episode:
        """Prepend the template's opening of a think block, unless the prompt ends within the assistant's message."""
        is_prefilled = episode.shown is None and episode.task.messages[-1]["role"] == "assistant"
        return episode if is_prefilled else replace(episode, response=self.thinking_opening + episode.response)

    def check(self, tasks: Sequence[Task]) -> None:
        """Raise `DataError` for tasks that one of them cannot score."""
        for reward in self.rewards.values():
            reward.check(tasks)

    def close(self) -> None:
        """Stop every worker, also after an exception in the middle of `score`."""
        with ExitStack() as stack:
            for reward in self.rewards.values():
                stack.callback(reward.close)


def score_with(reward: Reward, episodes: Sequence[Episode]) -> list[Score]:
    with scoring_alone(not reward.uses_rank_resources):
        return score_safely(reward, episodes)


def _with_outcome(score: Score, outcome: Score) -> Score:
    """Add the environment's reward to the score. The environment's verdict wins."""
    if outcome.reward is None:
        return replace(outcome, parts={}, judge_tokens=score.judge_tokens)
    correct = score.correct if outcome.correct is None else outcome.correct
    score = _joined(replace(score, correct=correct), outcome, "environment")
    if score.reward is None:
        return score
    return replace(score, reward=score.reward + outcome.reward, parts={**score.parts, "env": outcome.reward})


def _with_verdict(score: Score, verdict: Score) -> Score:
    correct = verdict.correct
    if correct is None and verdict.reward is not None:
        correct = verdict.reward >= 1
    return _joined(replace(score, correct=correct, final_answer=verdict.final_answer), verdict, "verifier")


def _joined(score: Score, other: Score, name: str) -> Score:
    """Add the other score's judge tokens, and its failure if this score has none."""
    score = replace(score, judge_tokens=score.judge_tokens + other.judge_tokens)
    if other.failure and not score.failure:
        return replace(score, failure=other.failure, detail=f"{name}: {other.detail}")
    return score
