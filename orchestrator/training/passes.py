"""Passes over episodes: how they are shared out as micro-batches, and those that need no gradient."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from components.batching import Sample, micro_batches
from components.errors import ConfigError
from components.models.logprobs import TokenOutputs
from components.regularisers.reference import Following
from components.types import Episode, Source
from components.types.needs import OLD_VALUES, Key, Need, Old
from orchestrator.config.job import Job
from orchestrator.training.learners import Learners
from orchestrator.training.ranks import Ranks
from orchestrator.training.reference_cache import ReferenceCache

MicroBatch = list[Sample]
Arrays = dict[Key, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Passes:
    job: Job
    learners: Learners
    ranks: Ranks
    reference_cache: ReferenceCache = dataclasses.field(default_factory=ReferenceCache)

    def plan(self, samples: Sequence[Sample], *, by_group: bool = False) -> list[MicroBatch]:
        """This rank's micro-batches. Every rank has as many, the last ones perhaps idle: empty, or with no weight."""
        policy = self.learners.policy
        longest_prompt = max(sample.episode.prompt_length for sample in samples)
        max_tokens = self.job.batch.micro_batch_tokens(policy.device.type, longest_prompt)
        plans = micro_batches(
            samples,
            max_tokens,
            self.ranks.size,
            packed=policy.fast,
            shared=policy.savings.shared_prefixes,
            by_group=by_group,
        )
        mine = plans[self.ranks.rank]
        # Sharded ranks lend each other their weights, so an idle one has to go through the motions.
        shortest = min(samples, key=lambda sample: len(sample.episode.tokens))
        idle = [dataclasses.replace(shortest, weight=0.0)] if self.learners.sharded else []
        return mine + [idle] * (max(map(len, plans)) - len(mine))

    def measure(self, episodes: Sequence[Episode], needs: Collection[Key]) -> None:
        """Give the episodes those of the needs that are fixed before the update, unless they have them."""
        missing = [need for need in needs if any(need not in episode.measured for episode in episodes)]
        if olds := [need.of for need in missing if isinstance(need, Old)]:
            self._store(episodes, functools.partial(self._read_as_old, olds))
        if Need.REFERENCE_MEAN in missing:
            self._reference_means(episodes)
        frozen: dict[Key, Any] = {Need.START: self.learners.start, Need.TEACHER: self.learners.teacher}
        for need in (need for need in missing if need is Need.REFERENCE or need in frozen):
            if not self.job.needs(need):
                raise ConfigError(
                    f"A component reads {need}, whose model is not loaded. Add it to the class's `needs`."
                )
            with self.learners.reference() if need is Need.REFERENCE else nullcontext(frozen[need]) as model:
                self._store(episodes, functools.partial(_read_as, need, model))

    @torch.no_grad()
    def run(self, episodes: Sequence[Episode], read: Callable[[list[Episode]], TokenOutputs]) -> list[Arrays]:
        """What `read` gives for each episode. The ranks share the work, and each gets all of it."""
        places = {Sample(episode, np.empty(0), 1.0): place for place, episode in enumerate(episodes)}
        found: dict[int, Arrays] = {}
        for batch in self.plan(list(places)):
            self.ranks.stop_if_asked()
            readings = read([sample.episode for sample in batch]) if batch else {}
            ends = np.cumsum([sample.episode.length for sample in batch])[:-1]
            parts = {key: np.split(values.cpu().numpy(), ends) for key, values in readings.items()}
            for row, sample in enumerate(sample for sample in batch if sample.weight):
                found[places[sample]] = {key: values[row] for key, values in parts.items()}
        everyone = {place: arrays for share in self.ranks.gather(found) for place, arrays in share.items()}
        return [everyone[place] for place in range(len(episodes))]

    def _reference_means(self, episodes: Sequence[Episode]) -> None:
        is_fixed = not isinstance(self.job.algo.reference, Following)
        known = [self.reference_cache.get(episode) if is_fixed else None for episode in episodes]
        self.measure([each for each, mean in zip(episodes, known, strict=True) if mean is None], [Need.REFERENCE])
        for episode, mean in zip(episodes, known, strict=True):
            if mean is None:
                mean = float(episode.measured[Need.REFERENCE].mean(dtype=np.float64))
                if is_fixed and episode.source == Source.GIVEN:
                    self.reference_cache.add(episode, mean)
            episode.measured[Need.REFERENCE_MEAN] = np.full(episode.length, mean)

    def _store(self, episodes: Sequence[Episode], read: Callable[[list[Episode]], TokenOutputs]) -> None:
        for episode, arrays in zip(episodes, self.run(episodes, read), strict=True):
            episode.measured.update(arrays)

    def _read_as_old(self, wanted: Collection[Any], episodes: list[Episode]) -> TokenOutputs:
        readings = self.learners.read(episodes, wanted)
        olds: TokenOutputs = {Old(key): readings[key] for key in wanted}
        if OLD_VALUES in olds:
            olds[OLD_VALUES] = self.job.algo.value_loss.value(olds[OLD_VALUES])
        return olds


def _read_as(need: Key, model: Any, episodes: list[Episode]) -> TokenOutputs:
    return {need: model(episodes)}
