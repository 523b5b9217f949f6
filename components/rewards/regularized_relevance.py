"""The regularised relevance reward (Kim and Seo 2024)."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.judges.spec import RewardModelSpec
from components.rewards.base import Reward
from components.rewards.rows import said
from components.types import Episode, Score
from components.utils.bounds import Positive

if TYPE_CHECKING:
    from components.judges.classifiers import Embedder


@dataclass(frozen=True)
class RegularizedRelevance(Reward):
    """R = rel(prompt, y) × words / 100 × the share of distinct trigrams, with rel the dot product of mean embeddings.

    A row with an answer is closed-ended: R = closed_scale × rel(answer, y) × that share.
    """

    model: RewardModelSpec
    closed_scale: Positive = 5.12 / 3.5

    uses_rank_resources = True

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        pairs = [(each.task.answer or each.task.prompt_text, said(each)) for each in episodes]
        texts = list(dict.fromkeys(text for pair in pairs for text in pair))
        vectors = dict(zip(texts, self._embedder(texts), strict=True))
        return [
            self.of_relevance(float(vectors[anchor] @ vectors[response]), response, closed=bool(episode.task.answer))
            for episode, (anchor, response) in zip(episodes, pairs, strict=True)
        ]

    def of_relevance(self, relevance: float, response: str, *, closed: bool) -> Score:
        words = re.findall(r"\w+|[^\w\s]+", response)
        trigrams = list(zip(words, words[1:], words[2:], strict=False))
        distinct = len(set(trigrams)) / len(trigrams) if trigrams else 1.0
        scale = self.closed_scale if closed else len(words) / 100
        return Score(relevance * scale * distinct, parts={"relevance": relevance, "distinct_trigrams": distinct})

    @functools.cached_property
    def _embedder(self) -> Embedder:
        from components.judges.classifiers import Embedder

        return Embedder(self.model)
