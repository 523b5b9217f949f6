import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from components.advantages.dr_grpo import DrGrpo
from components.losses.aggregation import TokenMean
from components.models.fast.prefix_tree import PrefixTree
from components.types import TokenSequence
from orchestrator.controller.forward_passes import inputs_of
from orchestrator.controller.packing import micro_batches, split_into_updates
from orchestrator.trainer.samples import Tokens
from tests.episodes import group, random_groups


def updates_of(groups, count):
    return split_into_updates(groups, DrGrpo().estimate(groups), count, TokenMean(), max_length=16)


def packed_for(samples, *limits, packed):
    """Each rank's micro-batches of these samples, without the empty ones that even out their number."""
    plans = micro_batches(inputs_of([sample.episode for sample in samples]), *limits, packed=packed)
    assert len(set(map(len, plans))) == 1
    return [[[samples[index] for index in batch] for batch in plan if batch] for plan in plans]


def test_each_update_has_whole_groups_and_its_own_denominator():
    first, second = updates_of([group(1, 0), group(3, None, 2), group(5, 4, 6, length=2)], 2)
    assert [(sample.episode.score.reward, sample.weight) for sample in first] == [
        (1, 0.25),
        (0, 0.25),
        (3, 0.25),
        (2, 0.25),
    ]
    assert [(list(sample.advantages), sample.weight) for sample in second] == [
        ([0, 0], 1 / 6),
        ([-1, -1], 1 / 6),
        ([1, 1], 1 / 6),
    ]


def test_more_updates_than_groups_split_a_group_and_keep_its_advantages():
    assert [[sample.advantages[0] for sample in samples] for samples in updates_of([group(1, 0)], 2)] == [[0.5], [-0.5]]


def test_a_batch_with_nothing_scored_has_no_update():
    assert updates_of([group(None, None)], 2) == []


@pytest.mark.parametrize("packed", [True, False])
@given(seed=st.integers(0, 99), max_tokens=st.integers(1, 200), ranks=st.integers(1, 5))
def test_every_sample_is_in_one_micro_batch_within_the_limit(packed, seed, max_tokens, ranks):
    (samples,) = updates_of(random_groups([[1, 0, 0, 1, 0]] * 3, seed), 1)
    batches = [batch for plan in packed_for(samples, max_tokens, ranks, packed=packed) for batch in plan]
    assert sorted(id(sample) for batch in batches for sample in batch) == sorted(map(id, samples))
    for batch in batches:
        sequences = [sample.episode.tokens[:] for sample in batch]
        padded = max(map(len, sequences)) * len(sequences)
        size = len(PrefixTree(sequences, torch.device("cpu")).tokens) if packed else padded
        assert size <= max_tokens or len(batch) == 1


def test_ranks_get_even_shares_of_the_tokens():
    (samples,) = updates_of(random_groups([[1, 0, 0, 1, 0]] * 20), 1)
    plans = packed_for(samples, 10**6, 2, packed=False)
    first, second = (sum(len(sample.episode.tokens) for sample in batch) for (batch,) in plans)
    assert abs(first - second) <= max(len(sample.episode.tokens) for sample in samples) + 1


@given(seed=st.integers(0, 99), max_tokens=st.integers(1, 200), ranks=st.integers(2, 5))
def test_ordering_for_ranks_in_lockstep_loses_no_sample_and_splits_no_group(seed, max_tokens, ranks):
    (samples,) = updates_of(random_groups([[1, 0, 0]] * 7, seed), 1)
    tokens, groups = inputs_of([sample.episode for sample in samples]), [sample.group for sample in samples]
    plans = micro_batches(tokens, max_tokens, ranks, packed=True, groups=groups, in_lockstep=True)
    batches = [batch for plan in plans for batch in plan]
    assert len(set(map(len, plans))) == 1 and sorted(itertools.chain(*batches)) == list(range(len(samples)))
    assert sum(len({groups[index] for index in batch}) for batch in batches) == 7


def test_ranks_in_lockstep_wait_little():
    """128 prompts of 200 tokens with 8 responses each, of log-normal lengths around 4,000 tokens, on 32 ranks."""
    lengths = np.random.default_rng(0).lognormal(np.log(4000), 0.6, 1024).clip(1, 16_000).astype(int)
    rows = [np.r_[np.full(200, number // 8), np.full(length, number)] for number, length in enumerate(lengths)]
    samples = [Tokens([TokenSequence(row, [(200, len(row))], np.ones(len(row) - 200))], len(row) - 200) for row in rows]

    def idle_share(**options):
        plans = micro_batches(samples, 16_384, 32, packed=True, **options)
        tokens = np.array([[lengths[each].sum() + 200 * len({i // 8 for i in each}) for each in own] for own in plans])
        assert tokens.max() <= 16_384
        return 1 - tokens.mean() / tokens.max(axis=0).mean()

    unordered, ordered = idle_share(), idle_share(in_lockstep=True)
    print(f"Ranks wait {ordered:.1%} of the time, and without ordering {unordered:.1%}.")
    assert ordered < 0.05 and unordered > 0.15
