"""From a batch of episodes to optimiser steps, ranks and micro-batches. Only the first split changes the result."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from components.advantages.base import Advantages
from components.losses.aggregation import Aggregation
from components.models.fast.prefix_tree import shared_length
from components.types import Episode, Group, Source


@dataclass(frozen=True, eq=False)
class Sample:
    """An episode as the update sees it."""

    episode: Episode
    advantages: np.ndarray
    weight: float
    """Of each of its tokens in the optimiser step's loss."""
    group: int = 0
    success_rate: float = 0.0


def split_into_updates(
    groups: Sequence[Group],
    advantages: Advantages,
    updates: int,
    aggregation: Aggregation,
    max_length: int,
    *,
    whole_groups: bool = False,
    of_demonstrations: Aggregation | None = None,
) -> list[list[Sample]]:
    """The samples of each optimiser step that has any. Too few groups are split, unless they must stay whole."""
    remaining, units = iter(advantages), []
    for number, group in enumerate(group for group in groups if group.scored):
        rate = fmean(group.successes)
        samples = [Sample(episode, next(remaining), 0.0, number, rate) for episode in group.scored]
        units.append([sample for sample in samples if sample.episode.length and not sample.episode.masked])
    units = [unit for unit in units if unit]
    if updates > len(units) and not whole_groups:
        units = [[sample] for unit in units for sample in unit]
    steps = []
    for share in np.array_split(np.arange(len(units)), updates):
        if samples := [sample for index in share for sample in units[index]]:
            apart = [sample for sample in samples if of_demonstrations and sample.episode.source == Source.GIVEN]
            together = [sample for sample in samples if sample not in apart]
            steps.append(_weighted(together, aggregation, max_length) + _weighted(apart, of_demonstrations, max_length))
    return steps


def _weighted(samples: Sequence[Sample], aggregation: Aggregation | None, max_length: int) -> list[Sample]:
    if not (samples and aggregation):
        return []
    by_group = itertools.groupby(samples, key=lambda sample: sample.group)
    weights = aggregation.weights([[each.episode.length for each in own] for _, own in by_group], max_length)
    return [replace(sample, weight=weight) for sample, weight in zip(samples, weights, strict=True)]


def micro_batches(
    samples: Sequence[Sample], max_tokens: int, ranks: int, *, packed: bool, shared: bool = True, by_group: bool = False
) -> list[list[list[Sample]]]:
    """For each rank, its micro-batches. An episode or, `by_group`, a group that is too long has one to itself.

    Sorting puts episodes that begin alike side by side, and each rank takes a run with an even share of the tokens.
    """
    units: dict[int, list[Sample]] = {}
    for place, sample in enumerate(sorted(samples, key=lambda sample: sample.episode.tokens)):
        units.setdefault(sample.group if by_group else place, []).append(sample)
    ordered = [sample.episode.tokens for unit in units.values() for sample in unit]
    repeated = [0, *(shared_length(*pair) if packed and shared else 0 for pair in itertools.pairwise(ordered))]
    starts = np.cumsum([0, *map(len, units.values())])[:-1]
    costs = np.add.reduceat(np.array([_size(each) for unit in units.values() for each in unit]) - repeated, starts)
    owners = ((costs.cumsum() - costs / 2) * ranks / (costs.sum() + 1)).astype(int)
    priced = list(zip(units.values(), costs.tolist(), (repeated[start] for start in starts), strict=True))
    return [_fill(itertools.compress(priced, owners == rank), max_tokens, packed) for rank in range(ranks)]


def _size(sample: Sample) -> int:
    """At most. A turn with a context of its own is another sequence."""
    return sum(len(part.tokens) for part in sample.episode.sequences())


def _fill(priced: Iterable[tuple[list[Sample], int, int]], max_tokens: int, packed: bool) -> list[list[Sample]]:
    """Each unit comes with the tokens that it adds to the one before it, and those that it shares with that."""
    batches: list[list[Sample]] = []
    size = longest = 0
    for unit, added, repeated in priced:
        length = max(map(_size, unit))
        last = batches[-1] if batches else []
        longest = max(longest, length)
        size = size + added if packed else longest * (len(last) + len(unit))
        if last and size <= max_tokens:
            last += unit
        else:
            batches.append(list(unit))
            size, longest = added + repeated, length
    return batches
