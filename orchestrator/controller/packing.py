"""Splits a batch into optimiser steps, and each of those over ranks and micro-batches, which changes no result."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from components.advantages.base import Advantages
from components.losses.aggregation import Aggregation
from components.types import Episode, Group, Source, TokenSequence
from components.types.needs import Key
from orchestrator.controller.rounds import in_rounds
from orchestrator.trainer.samples import Tokens, TrainingSample


@dataclass(frozen=True, eq=False)
class WeightedEpisode:
    """An episode with its advantages and its weight in an optimiser step's loss."""

    episode: Episode
    advantages: np.ndarray
    weight: float
    """The weight of each of its tokens in that loss."""
    group: int = 0
    success_rate: float = 0.0

    def as_sample(self, fixed_needs: Sequence[Key], *, has_gradient: bool) -> TrainingSample:
        episode, hinted = self.episode, self.episode.teacher_prompt
        return TrainingSample(
            hinted_parts=replace(episode.after_prompt(hinted), supports=episode.supports).sequences() if hinted else (),
            parts=episode.sequences(),
            length=episode.length,
            sampler_logprobs=episode.of_sampled(episode.logprobs),
            advantages=np.asarray(self.advantages, np.float32),
            fixed=[np.asarray(episode.measured[need], np.float32) for need in fixed_needs],
            weight=float(self.weight),
            group=self.group,
            success_rate=self.success_rate,
            succeeded=bool(episode.score.succeeded),
            source=episode.source,
            has_gradient=has_gradient,
        )


def split_into_updates(
    groups: Sequence[Group],
    advantages: Advantages,
    updates: int,
    aggregation: Aggregation,
    max_length: int,
    *,
    whole_groups: bool = False,
    of_demonstrations: Aggregation | None = None,
) -> list[list[WeightedEpisode]]:
    """Return the episodes of each non-empty optimiser step.

    With fewer groups than steps, groups are split into single episodes, unless `whole_groups` is set.
    """
    remaining, units = iter(advantages), []
    for number, group in enumerate(group for group in groups if group.scored):
        rate = fmean(group.successes)
        scored = [WeightedEpisode(episode, next(remaining), 0.0, number, rate) for episode in group.scored]
        units.append([each for each in scored if each.episode.length and not each.episode.masked])
    units = [unit for unit in units if unit]
    if updates > len(units) and not whole_groups:
        units = [[each] for unit in units for each in unit]
    steps = []
    for share in np.array_split(np.arange(len(units)), updates):
        together, apart = [], []
        for each in (each for index in share for each in units[index]):
            if of_demonstrations and each.episode.source == Source.GIVEN:
                apart.append(each)
            else:
                together.append(each)
        if together or apart:
            steps.append(_weighted(together, aggregation, max_length) + _weighted(apart, of_demonstrations, max_length))
    return steps


def _weighted(
    episodes: Sequence[WeightedEpisode], aggregation: Aggregation | None, max_length: int
) -> list[WeightedEpisode]:
    if not (episodes and aggregation):
        return []
    by_group = itertools.groupby(episodes, key=lambda each: each.group)
    weights = aggregation.weights([[each.episode.length for each in own] for _, own in by_group], max_length)
    return [replace(each, weight=weight) for each, weight in zip(episodes, weights, strict=True)]


def micro_batches(
    samples: Sequence[Tokens],
    max_tokens: int,
    ranks: int,
    *,
    packed: bool,
    shared: bool = True,
    groups: Sequence[int] | None = None,
    in_lockstep: bool = False,
    width: int | None = None,
) -> list[list[list[int]]]:
    """For each rank its micro-batches, as positions in `samples`. All ranks get equally many: the first may be empty.

    Sorting puts samples with a shared prefix side by side, and each rank takes a slice with an even share of tokens.
    With `groups`, no group is split. A sample or a group that is too long has a micro-batch to itself.

    Ranks `in_lockstep` wait for each other after every micro-batch, so those of similar cost are run at the same time.
    The model's `width` lets that cost include attention.
    """
    tokens = [sample.parts[0].tokens for sample in samples]
    sizes = [sum(len(part.tokens) for part in sample.parts) for sample in samples]
    units: dict[int, list[int]] = {}
    for index in sorted(range(len(samples)), key=lambda index: tokens[index].astype(">u4").tobytes()):
        units.setdefault(groups[index] if groups else index, []).append(index)
    order = [index for unit in units.values() for index in unit]
    repeated = [0] * len(order)
    if packed and shared:
        repeated[1:] = (_shared_length(*pair) for pair in itertools.pairwise(samples[i].parts[0] for i in order))
    starts = np.cumsum([0, *map(len, units.values())])[:-1]
    costs = np.add.reduceat(np.array(sizes)[order] - repeated, starts)
    owners = ((costs.cumsum() - costs / 2) * ranks / (costs.sum() + 1)).astype(int)
    priced = list(zip(units.values(), costs.tolist(), (repeated[start] for start in starts), strict=True))
    plans = [_fill(itertools.compress(priced, owners == rank), sizes, max_tokens, packed) for rank in range(ranks)]
    if in_lockstep and ranks > 1:
        # What a sample adds to the previous one. At 12 × width tokens, attention is about half of a block's work.
        added = dict(zip(order, (np.array(sizes)[order] - repeated).tolist(), strict=True))
        weights = [1 + (size / (12 * width) if width else 0) for size in sizes]

        def cost(batch: Sequence[int]) -> float:
            if not packed:
                return len(batch) * max(sizes[index] * weights[index] for index in batch)
            return sizes[batch[0]] * weights[batch[0]] + sum(added[index] * weights[index] for index in batch[1:])

        filled = [[batch for plan in plans for batch in plan], _fill(priced, sizes, max_tokens, packed)]
        return in_rounds(filled, ranks, cost, groups)
    most = max(map(len, plans))
    return [[[] for _ in range(most - len(plan))] + plan for plan in plans]


def _shared_length(first: TokenSequence, second: TokenSequence) -> int:
    length = min(len(first.tokens), len(second.tokens), first.routed_alike(second))
    differs = first.tokens[:length] != second.tokens[:length]
    return int(differs.argmax()) if differs.any() else length


def _fill(
    priced: Iterable[tuple[list[int], int, int]], sizes: Sequence[int], max_tokens: int, packed: bool
) -> list[list[int]]:
    """Fill micro-batches in order, with units of samples that stay together.

    Each unit comes with the number of tokens that it adds to the previous unit, and the number that they share.
    """
    batches: list[list[int]] = []
    size = longest = 0
    for unit, added, repeated in priced:
        length = max(sizes[index] for index in unit)
        last = batches[-1] if batches else []
        longest = max(longest, length)
        size = size + added if packed else longest * (len(last) + len(unit))
        if last and size <= max_tokens:
            last += unit
        else:
            batches.append(list(unit))
            size, longest = added + repeated, length
    return batches
