"""Sharing episodes out over the ranks as micro-batches, and the forward passes over them that need no gradient."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from components.errors import ConfigError
from components.models.policy import Policy
from components.rewards.base import by_group
from components.types import POLICY, Episode, Source
from components.types.needs import HiddenStatistic, Key, Need, Old
from orchestrator.config.settings import Batch
from orchestrator.controller.packing import micro_batches
from orchestrator.controller.reference_cache import ReferenceCache
from orchestrator.trainer.channel import PerRank
from orchestrator.trainer.models import REFERENCE, TrailingModel, by_model, is_hinted, source_of
from orchestrator.trainer.samples import Tokens
from orchestrator.trainer.trainer import MicroBatches, Trainer

_OF_FROZEN_MODELS = (Need.REFERENCE, Need.START, Need.TEACHER)


@dataclass(frozen=True)
class ForwardPasses:
    trainer: Trainer
    batch: Batch
    reference_cache: ReferenceCache = field(default_factory=ReferenceCache)
    model: str = POLICY
    """The model whose needs are meant: its own outputs, and those of its reference and its critic."""

    def of(self, model: str) -> "ForwardPasses":
        return replace(self, model=model)

    def pack(self, samples: Sequence[Any], *, by_group: bool = False) -> MicroBatches:
        """Each rank's micro-batches. `by_group` keeps the `TrainingSample`s of a group in one."""
        return self._filled(self._plan(samples, [each.group for each in samples] if by_group else None), samples)

    def outputs(
        self, samples: Sequence[Tokens], needs: Sequence[Key], *, in_float32: bool = False
    ) -> dict[Key, list[np.ndarray]]:
        """Run the models, and return for each need an array for each sample, of shape [sampled tokens]."""
        self.trainer.wait_for_save()  # A trailing model takes the place of weights that a save may still be reading.
        found: dict[Key, list[np.ndarray]] = {}
        for hinted in (False, True):
            if own := [need for need in needs if is_hinted(need) == hinted]:
                found |= self._outputs([sample.as_input(hinted=hinted) for sample in samples], own, in_float32)
        return found

    def _outputs(
        self, samples: Sequence[Tokens], needs: Sequence[Key], in_float32: bool
    ) -> dict[Key, list[np.ndarray]]:
        plan = self._plan(samples, [each.group for each in samples] if any(map(reads_groups, needs)) else None)
        batches = self._filled(plan, samples)
        order = np.argsort([index for own in plan for batch in own for index in batch])
        found: dict[Key, list[np.ndarray]] = {}
        for model, keys in by_model(self.trainer.models, needs, self.model).items():
            by_rank = self.trainer.forward(model, list(keys.values()), batches, in_float32=in_float32)
            rows = [row for own in by_rank for row in own]
            found |= {need: [rows[row][column] for row in order] for column, need in enumerate(keys)}
        return found

    def measure(self, episodes: Sequence[Episode], needs: Collection[Key]) -> None:
        """Put into each episode's `measured` those needs that are a model's outputs, unless it has them already."""
        missing = [need for need in needs if any(need not in episode.measured for episode in episodes)]
        if Need.REFERENCE_MEAN in missing:
            self._reference_means(episodes)
        wanted: list[Key] = [need for need in missing if isinstance(need, Old) or need in _OF_FROZEN_MODELS]
        if not wanted:
            return
        for need in wanted:
            if source_of(need, self.model)[0] not in self.trainer.models:
                raise ConfigError(
                    f"A component reads {need}, whose model is not loaded. Add it to the class's `needs`."
                )
        for need, arrays in self.outputs(inputs_of(episodes), wanted).items():
            for episode, array in zip(episodes, arrays, strict=True):
                episode.measured[need] = array

    def _plan(self, samples: Sequence[Tokens], groups: Sequence[int] | None) -> list[list[list[int]]]:
        """The micro-batches of each set of ranks that share theirs, which without context parallelism is each rank."""
        policy, ranks = (
            self.trainer.models[self.model].network,
            self.trainer.ranks.size // self.trainer.context_parallel,
        )
        assert isinstance(policy, Policy)
        longest_prompt = max((start for sample in samples for start, _ in sample.parts[0].spans[:1]), default=0)
        max_tokens = self.batch.micro_batch_tokens(policy.device.type, longest_prompt)
        # A layer that mixes tokens without attention still computes each sequence in full.
        shared = policy.savings.shared_prefixes and not policy.capabilities.structure.mixers
        return micro_batches(
            samples,
            max_tokens,
            ranks,
            packed=policy.runner.packs(part for sample in samples for part in sample.parts),
            shared=shared,
            groups=groups,
            in_lockstep=self.trainer.is_sharded,
            width=policy.model.config.get_text_config().hidden_size,
        )

    def _filled(self, plan: Sequence[Sequence[Sequence[int]]], samples: Sequence[Tokens]) -> MicroBatches:
        shares = [[[samples[index] for index in batch] for batch in own] for own in plan]
        return PerRank([share for share in shares for _ in range(self.trainer.context_parallel)])

    def _reference_means(self, episodes: Sequence[Episode]) -> None:
        is_fixed = self.model == POLICY and not isinstance(self.trainer.models.get(REFERENCE), TrailingModel)
        known = [self.reference_cache.get(episode) if is_fixed else None for episode in episodes]
        self.measure([each for each, mean in zip(episodes, known, strict=True) if mean is None], [Need.REFERENCE])
        for episode, mean in zip(episodes, known, strict=True):
            if mean is None:
                mean = float(episode.measured[Need.REFERENCE].mean(dtype=np.float64))
                if is_fixed and episode.source == Source.GIVEN:
                    self.reference_cache.add(episode, mean)
            episode.measured[Need.REFERENCE_MEAN] = np.full(episode.length, mean)


def inputs_of(episodes: Sequence[Episode]) -> list[Tokens]:
    return [
        Tokens(episode.sequences(), episode.length, group=number, succeeded=bool(episode.succeeded))
        for number, group in enumerate(by_group(episodes))
        for episode in group
    ]


def reads_groups(need: Key) -> bool:
    """Whether it is a statistic of the hidden states of whole groups."""
    output = source_of(need)[1]
    return isinstance(output, HiddenStatistic) and output.of_groups
