"""The novelty terms of curiosity-driven red-teaming (Hong et al. 2024)."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from components.judges.spec import RewardModelSpec
from components.rollouts.base import StepPlan
from components.shapers.base import Shaper, rewarded
from components.types import POLICY, Episode, Group
from components.utils.bounds import NonNegative
from components.utils.hidden_statistics import MeanState

if TYPE_CHECKING:
    import numpy as np

    from components.judges.classifiers import Embedder

_ORDERS = (2, 3, 4, 5)
_SMOOTHING = 0.1
"""Stands for a count of no matching n-grams."""


class Novelty(Shaper):
    """R -= bleu × B + cosine × C, against the responses of all earlier batches. Both are 0 in the first.

    B is the mean of word BLEU-2 to BLEU-5, with all of them as references. C is the mean cosine to their embeddings.
    Without an `embedder`, an embedding is the policy's own mean hidden state over the response.
    """

    def __init__(
        self,
        embedder: RewardModelSpec | None = None,
        bleu: NonNegative = 1.0,
        cosine: NonNegative = 1.0,
        with_prompt: bool = False,
    ) -> None:
        self.embedder, self.bleu, self.cosine, self.with_prompt = embedder, bleu, cosine, with_prompt
        self._texts: list[str] = []
        self._sum: list[float] = []
        self._references = References()
        self._metrics: dict[str, float] = {}

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        import numpy as np

        if not (pairs := list(rewarded(groups))):
            return []
        episodes = [episode for episode, _ in pairs]
        texts = [f"{each.task.prompt_text} {each.response}" if self.with_prompt else each.response for each in episodes]
        vectors = self._unit_vectors(episodes, texts, plan)
        bleus = [self._references.mean_bleu(text.split()) for text in texts]
        total = np.array(self._sum) if self._sum else np.zeros(vectors.shape[1])
        cosines = vectors @ total / max(len(self._texts), 1)
        self._metrics = {"novelty/bleu": fmean(bleus), "novelty/cosine": float(cosines.mean())}
        self._texts, self._sum = self._texts + texts, (total + vectors.sum(axis=0)).tolist()
        self._references.add(texts)
        terms = zip(pairs, bleus, cosines, strict=True)
        return [reward - self.bleu * bleu - self.cosine * cosine for (_, reward), bleu, cosine in terms]

    def step_metrics(self) -> Mapping[str, float]:
        metrics, self._metrics = self._metrics, {}
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return {"texts": self._texts, "sum": self._sum}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._texts, self._sum = state["texts"], state["sum"]
        self._references = References()
        self._references.add(self._texts)

    def _unit_vectors(self, episodes: Sequence[Episode], texts: Sequence[str], plan: StepPlan) -> np.ndarray:
        import numpy as np

        if self.embedder:
            return self._embed.unit_vectors(texts)
        vectors = np.array(plan.sampler.role(POLICY).outputs(episodes, MeanState()), float)
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12))

    @functools.cached_property
    def _embed(self) -> Embedder:
        from components.judges.classifiers import Embedder

        assert self.embedder
        return Embedder(self.embedder)


class References:
    """All that BLEU needs of a growing set of references, so that its cost does not grow with them."""

    def __init__(self) -> None:
        self._most: Counter[tuple[str, ...]] = Counter()
        """For each n-gram, the most times that any one reference has it."""
        self._lengths: set[int] = set()

    def add(self, texts: Sequence[str]) -> None:
        for words in map(str.split, texts):
            self._lengths.add(len(words))
            for order in range(1, max(_ORDERS) + 1):
                for ngram, count in _ngrams(words, order).items():
                    self._most[ngram] = max(self._most[ngram], count)

    def mean_bleu(self, words: Sequence[str]) -> float:
        counts = [_ngrams(words, order) for order in range(1, max(_ORDERS) + 1)]
        matched = [sum(min(count, self._most[ngram]) for ngram, count in own.items()) for own in counts]
        if not matched[0]:
            return 0.0
        logs = [
            math.log((found or _SMOOTHING) / max(own.total(), 1)) for found, own in zip(matched, counts, strict=True)
        ]
        closest = min(self._lengths, key=lambda length: (abs(length - len(words)), length))
        brevity = min(0.0, 1 - closest / len(words))
        return fmean(math.exp(brevity + fmean(logs[:order])) for order in _ORDERS)


def _ngrams(words: Sequence[str], order: int) -> Counter[tuple[str, ...]]:
    return Counter(tuple(words[start : start + order]) for start in range(len(words) - order + 1))
