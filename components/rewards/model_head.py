"""Rewards from the head of one of `models`, frozen or trained beside the policy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from components.models.role import filled
from components.models.run_context import RunContext
from components.rewards.base import Reward
from components.rewards.composite import Composite
from components.rewards.rows import said
from components.rewards.scoring.failures import score_safely
from components.types import AuxiliaryBatch, Episode, Group, Score
from components.types.needs import Prepared
from components.utils.bounds import PositiveInt
from components.utils.curves import logistic
from components.utils.seeds import derive_seed

_REWARD_MODEL, _ASSISTANT = "reward_model", "assistant"
_COOPER_SCORE = Prepared("cooper's score")
_WITH_REFERENCE = "{prompt}\nReference: {answer}"
_REWRITE = (
    "{prompt}\n\nA right response:\n{response}\n\nWrite it again in the same style, but with a wrong final answer."
)


@dataclass(frozen=True)
class HeadReward(Reward):
    """R = the first output of the head of `models.ROLE`, once that has read the prompt and the response."""

    role: str = _REWARD_MODEL
    reads_policy = True

    @property
    def roles(self) -> tuple[str, ...]:
        return (self.role,)

    def measure(self, groups: Sequence[Group], run_context: RunContext) -> None:
        episodes = [episode for group in groups for episode in group.episodes]
        values = run_context.role(self.role).scores([(each.task, each.response) for each in episodes])
        _store(episodes, Prepared(f"head of {self.role}"), values)

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        values = (float(each.measured[Prepared(f"head of {self.role}")]) for each in episodes)
        return [Score(value, success=value > 0) for value in values]


class Cooper(Composite):
    """R = sigmoid(s), where s is the head of `models.reward_model` on the question, the reference and the response.

    That model learns from a pair in each group: the first response that `rule` accepts, and what `models.assistant`
    makes of it in up to `tries` attempts to give it an answer that the rule rejects.
    """

    roles = (_REWARD_MODEL, _ASSISTANT)

    def __init__(
        self, rule: Any, tries: PositiveInt = 3, question: str = _WITH_REFERENCE, rewrite: str = _REWRITE
    ) -> None:
        super().__init__({"rule": rule})
        self.tries, self.question, self.rewrite, self.reads_policy = tries, question, rewrite, True

    def measure(self, groups: Sequence[Group], run_context: RunContext) -> None:
        super().measure(groups, run_context)
        episodes = [episode for group in groups for episode in group.episodes]
        pairs = [(self._asked(each), said(each)) for each in episodes]
        _store(episodes, _COOPER_SCORE, run_context.role(_REWARD_MODEL).scores(pairs))

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        scores = []
        for episode, ruled in zip(episodes, score_safely(self.parts["rule"], episodes), strict=True):
            reward = logistic(float(episode.measured[_COOPER_SCORE]))
            parts = {} if ruled.reward is None else {"rule": float(ruled.solved)}
            scores.append(Score(reward, ruled.correct, parts, ruled.final_answer))
        return scores

    def auxiliary_batches(
        self, sampled: Sequence[Group], kept: Sequence[Group], run_context: RunContext
    ) -> list[AuxiliaryBatch]:
        accepted = ([each for each in group.scored if each.score.parts.get("rule")][:1] for group in sampled)
        waiting, pairs, model = [each for own in accepted for each in own], [], run_context.role(_REWARD_MODEL)
        for attempt in range(self.tries):
            prompts = [filled(self.rewrite, prompt=each.task.prompt_text, response=said(each)) for each in waiting]
            seeds = [derive_seed(each.seed, "negative", attempt) for each in waiting]
            room = 2 * max((each.length for each in waiting), default=1)
            replies = run_context.role(_ASSISTANT).generate(prompts, seeds, room)
            rewritten = [replace(reply, task=each.task) for reply, each in zip(replies, waiting, strict=True)]
            verdicts, positives, waiting = score_safely(self.parts["rule"], rewritten) if rewritten else [], waiting, []
            for positive, negative, verdict in zip(positives, rewritten, verdicts, strict=True):
                if verdict.reward is None or verdict.solved:
                    waiting.append(positive)
                    continue
                both = ((said(positive), 1.0), (said(negative), 0.0))
                pairs.append(
                    Group(positive.task, [model.encode_for_head(self._asked(positive), *each) for each in both])
                )
        return [AuxiliaryBatch(pairs, model=_REWARD_MODEL)]

    def _asked(self, episode: Episode) -> str:
        return filled(self.question, prompt=episode.task.prompt_text, answer=episode.task.answer or "")


def _store(episodes: Sequence[Episode], key: Prepared, values: Sequence[float]) -> None:
    import numpy as np

    for episode, value in zip(episodes, values, strict=True):
        episode.measured[key] = np.array(value)
