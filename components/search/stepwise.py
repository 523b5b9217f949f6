"""Greedy search over steps: sample several next steps, keep the best, and go on from there."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from components.engines.base import Decoding
from components.engines.decoders import Unguided
from components.rollouts.base import Sampler
from components.types import Episode
from components.utils.bounds import PositiveInt, Share
from components.utils.seeds import derive_seed

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class StepwiseSearch(Unguided):
    """The base class of such searches. A subclass says where a step ends, and ranks the candidates."""

    candidates: PositiveInt = 5
    searches = True

    @abstractmethod
    def one_step(self, decoding: Decoding) -> Decoding:
        """The decoding that pauses after a step."""

    @abstractmethod
    def scores(self, candidate_sets: Sequence[Sequence[Episode]], sampler: Sampler) -> list[np.ndarray]:
        """For each set of candidates, their scores. A candidate's step is what follows its `inherited` tokens."""

    def generate(self, episodes: Sequence[Episode], decoding: Decoding, sampler: Sampler) -> list[Episode]:
        best = list(episodes)
        for step in itertools.count():
            if not (places := [place for place, episode in enumerate(best) if not episode.finished]):
                break
            candidate_sets = [self._candidates(best[place], step) for place in places]
            sampler.generate([each for candidates in candidate_sets for each in candidates], self.one_step(decoding))
            # One whose environment has failed has no new token, and is chosen only if all have.
            valid = [[each for each in candidates if each.generated] for candidates in candidate_sets]
            scores = iter(self.scores([candidates for candidates in valid if candidates], sampler))
            for place, candidates, own in zip(places, candidate_sets, valid, strict=True):
                best[place] = own[int(next(scores).argmax())] if own else candidates[0]
                sampler.discard([each for each in candidates if each is not best[place]])
        return best

    def _candidates(self, episode: Episode, step: int) -> list[Episode]:
        """The episode itself is one of them, so that its environment goes on."""
        episode.inherited = episode.length
        others = (derive_seed(episode.seed, "candidate", step, number) for number in range(1, self.candidates))
        return [episode, *(episode.branch(episode.length, seed) for seed in others)]


@dataclass(frozen=True)
class Grace(StepwiseSearch):
    """Keeps the step with the highest (1 - weight) exp(its mean lp) + weight × the softmax over the candidates of D.

    D = tanh(the head of `models.discriminator`, which algo=grace trains). A step ends at `delimiter`.
    """

    candidates: PositiveInt = 20
    weight: Share = 0.1
    delimiter: str = "\n"
    roles = ("discriminator",)
    single_turn_only = True

    def one_step(self, decoding: Decoding) -> Decoding:
        return replace(decoding, pause_after=(self.delimiter,))

    def scores(self, candidate_sets: Sequence[Sequence[Episode]], sampler: Sampler) -> list[np.ndarray]:
        import numpy as np
        from scipy.special import softmax

        pairs = [(each.task, each.response.strip()) for candidates in candidate_sets for each in candidates]
        heads, scores = iter(sampler.role("discriminator").scores(pairs)), []
        for candidates in candidate_sets:
            likely = np.exp([each.of_sampled(each.logprobs)[each.inherited :].mean() for each in candidates])
            judged = softmax(np.tanh([next(heads) for _ in candidates]))
            scores.append((1 - self.weight) * likely + self.weight * judged)
        return scores


@dataclass(frozen=True)
class StepQ(StepwiseSearch):
    """Takes the action with the highest Q: its mean lp under `models.q_model` less that under `models.q_reference`."""

    roles = ("q_model", "q_reference")

    def one_step(self, decoding: Decoding) -> Decoding:
        return replace(decoding, one_turn=True)

    def scores(self, candidate_sets: Sequence[Sequence[Episode]], sampler: Sampler) -> list[np.ndarray]:
        import numpy as np

        actions = [each for candidates in candidate_sets for each in candidates]
        trained, reference = (sampler.role(name).outputs(actions) for name in self.roles)
        values = ((a - b)[each.inherited :].mean() for each, a, b in zip(actions, trained, reference, strict=True))
        return [np.array([next(values) for _ in candidates]) for candidates in candidate_sets]
