"""RLPR's probability reward (Yu et al. 2025)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

from components.data.cells import answer_of
from components.rewards.answers.blocks import tagged
from components.rewards.rows import RowChecked, said
from components.rewards.scoring.failures import not_scored
from components.types import Author, Episode, Group, Score, Task
from components.types.needs import OLD_LOGPROBS, Prepared
from components.utils.bounds import Share

if TYPE_CHECKING:
    from components.models.run_context import RunContext

_OPENS, _GAIN = "<answer>", Prepared("reference probability")


@dataclass(frozen=True)
class ReferenceProbability(RowChecked[str]):
    """R = (1 - format_weight) max(0, P - P0) + format_weight, and 0 without exactly one <answer> block.

    P is the policy's mean token probability of the reference in that block's place, and P0 the same after no reasoning.
    """

    format_weight: Share = 0.1
    no_reasoning: str = "<think> </think>"

    name = "reference_probability"
    advice = "Give each row an answer. It may be free text."
    reads_policy = True

    def expected(self, task: Task) -> str:
        return answer_of(task)

    def reference(self, task: Task) -> str | None:
        return f"<think>{task.solution or task.answer}</think>{_OPENS}{task.answer}</answer>"

    def measure(self, groups: Sequence[Group], run_context: RunContext) -> None:
        import numpy as np

        episodes = [episode for group in groups for episode in group.episodes if _is_well_formed(episode)]
        reasoned = [(each.task, each.response.rpartition(_OPENS)[0] + _OPENS) for each in episodes]
        unreasoned = [(each.task, self.no_reasoning + _OPENS) for each in episodes]
        found = answer_probabilities(run_context, [*reasoned, *unreasoned])
        for episode, after, before in zip(episodes, found, found[len(episodes) :], strict=False):
            episode.measured[_GAIN] = np.full(1, after - before)

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        return [self._score_one(episode) for episode in episodes]

    def _score_one(self, episode: Episode) -> Score:
        if not _is_well_formed(episode):
            return Score(0.0, parts={"format": 0.0})
        if _GAIN not in episode.measured:
            return not_scored("reference_probability needs the policy, so it works in training and in `eval`")
        gain = max(0.0, float(episode.measured[_GAIN][0]))
        return Score((1 - self.format_weight) * gain + self.format_weight, parts={"format": 1.0, "gain": gain})


def answer_probabilities(run_context: RunContext, contexts: Sequence[tuple[Task, str]]) -> list[float]:
    """The policy's mean token probability of each task's answer, after a response that begins with that text."""
    distinct = {(id(task), before): task for task, before in contexts}
    readings = {}
    for (key, task), prompt in zip(distinct.items(), run_context.text.encode(list(distinct.values())), strict=True):
        readings[key] = reading = Episode(task)
        reading.append(prompt + run_context.text.tokens(key[1]), Author.PROMPT)
        reading.demonstrate(run_context.text.tokens(str(task.answer)))
    run_context.measure(list(readings.values()), [OLD_LOGPROBS])
    return [fmean(map(math.exp, readings[id(task), before].measured[OLD_LOGPROBS])) for task, before in contexts]


def _is_well_formed(episode: Episode) -> bool:
    return episode.response.count(_OPENS) == 1 and len(tagged(said(episode), "answer")) == 1
