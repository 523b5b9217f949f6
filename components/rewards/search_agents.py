"""Rewards for agents that search: ReSeek's (Li et al. 2025) and Tool-Star's (Dong et al. 2025)."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from components.judges.spec import RewardModelSpec
from components.rewards.answers.blocks import tagged
from components.rewards.answers.markers import boxes
from components.rewards.qa import QuestionAnswering
from components.rewards.rows import RowChecked, said
from components.types import Episode, Score, Task
from components.utils.bounds import NonNegative, Share

if TYPE_CHECKING:
    from components.judges.classifiers import Reranker

_TAG = re.compile(r"<(/?)(search|python|answer)>")


class _ShortAnswer(RowChecked[list[str]]):
    advice = QuestionAnswering.advice
    verifies = True

    def expected(self, task: Task) -> list[str]:
        return QuestionAnswering().expected(task)


@dataclass(frozen=True)
class ReSeek(_ShortAnswer):
    """R = exact match + a term for each search result that the policy then judges with <judge>Yes</judge> or No.

    A result is useful if `reranker` gives it at least `threshold` for the answer. Yes earns 0.1 if the final answer is
    right, and else -0.025 if the result is useful and -0.05 if not. No earns -0.05 if it is useful, and else 0.02.
    Without an answer R = 0.
    """

    reranker: RewardModelSpec
    threshold: Share = 0.5
    name = "reseek"

    def reference(self, task: Task) -> str:
        return f"<answer>{self.expected(task)[0]}</answer>"

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        judged = [_judgements(episode) for episode in episodes]
        pairs = [
            (self.expected(each.task)[0], text) for each, own in zip(episodes, judged, strict=True) for text, _ in own
        ]
        relevance, scores = iter(self._rerank(pairs) if pairs else ()), []
        for episode, own in zip(episodes, judged, strict=True):
            useful, answers = [next(relevance) >= self.threshold for _ in own], tagged(said(episode), "answer")
            if not answers:
                scores.append(Score(0.0, False))
                continue
            match = QuestionAnswering().grade(answers[-1], self.expected(episode.task))
            process = sum(
                judgement_reward(yes, each, bool(match.correct)) for (_, yes), each in zip(own, useful, strict=True)
            )
            scores.append(
                replace(match, reward=match.solved + process, parts={"judgements": process}, success=match.correct)
            )
        return scores

    @functools.cached_property
    def _rerank(self) -> Reranker:
        from components.judges.classifiers import Reranker

        return Reranker(self.reranker)


def judgement_reward(says_yes: bool, is_useful: bool, is_right: bool) -> float:
    if says_yes:
        return 0.1 if is_right else -0.025 if is_useful else -0.05
    return -0.05 if is_useful else 0.02


def _judgements(episode: Episode) -> list[tuple[str, bool]]:
    """Each result that the next reply judges, and whether that says Yes."""
    found = []
    for exchange, later in itertools.pairwise(episode.exchanges):
        words = [word.strip().casefold() for word in tagged(later.action, "judge")[:1]]
        if exchange.calls and words in (["yes"], ["no"]):
            found.append((next(iter(tagged(exchange.observed, "information")), exchange.observed), words == ["yes"]))
    return found


@dataclass(frozen=True)
class ToolStar(_ShortAnswer):
    """R = -1 for broken tags or no boxed answer. Otherwise it is the F1 of the box's words, plus `bonus` if that is
    above 0 and both <search> and <python> were called.
    """

    bonus: NonNegative = 0.1
    name = "tool_star"

    def reference(self, task: Task) -> str:
        return f"\\boxed{{{self.expected(task)[0]}}}"

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        return list(map(self._score_one, episodes))

    def _score_one(self, episode: Episode) -> Score:
        tags = _TAG.findall("".join(each.action for each in episode.exchanges) or episode.response)
        is_whole = tags == [(slash, name) for _, name in tags[::2] for slash in ("", "/")]
        if not (is_whole and any(box.content for box in boxes(said(episode)))):
            return Score(-1.0, False)
        graded = QuestionAnswering("f1").grade(said(episode), self.expected(episode.task))
        called = "".join(each.action for each in episode.exchanges if each.calls)
        uses_both = all(tagged(called, name) for name in ("search", "python"))
        reward = graded.reward and graded.reward + self.bonus * uses_both
        return replace(graded, reward=reward, parts={**graded.parts, "both_tools": float(uses_both)})
