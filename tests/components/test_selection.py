import itertools
from collections import Counter

import numpy as np
import pytest

from components.advantages.dr_grpo import DrGrpo
from components.engines.base import Decoding
from components.errors import RunError
from components.filters.dynamic_sampling import DynamicSampling
from components.filters.mask_truncated import MaskTruncated
from components.filters.policy_filtration import PolicyFiltration
from components.losses.aggregation import TokenMean
from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan
from components.selection import Selection
from components.shapers.base import Shaper
from components.shapers.overlong import OverlongPenalty
from components.types import Group, StopReason
from orchestrator.controller.packing import split_into_updates
from tests.episodes import TASK, episode, group

PLAN = StepPlan(1, prompts=2, samples=2, decoding=Decoding(10), seed=0, draw=None, sampler=None)


class Scripted(RolloutStrategy):
    def __init__(self, *groups):
        self.groups = iter(groups)
        for seed, each in enumerate(each for made in groups for each in made.episodes):
            each.seed = seed

    def roll_out(self, plan):
        return Rollouts(list(itertools.islice(self.groups, plan.prompts)))


def test_the_overlong_penalty_is_logged_apart_and_leaves_the_raw_reward():
    lengths_and_rewards = [(6, 1), (7, 1), (10, 1), (10, None)]
    made = Group(TASK, [episode(response=[2] * length, reward=reward) for length, reward in lengths_and_rewards])
    Selection({"long": OverlongPenalty(window=0.4, factor=2), "again": OverlongPenalty(0.1)}, {}).shape([made], PLAN)
    assert [each.score.reward for each in made.episodes] == [1, 0.5, -2, None]
    assert made.episodes[2].score.parts == {"long": -2, "again": -1}
    assert made.successes == [True] * 3


def test_dynamic_sampling_refills_until_the_batch_is_full():
    groups = [group(1, 1), group(1, 0), group(0, None), group(0.2, 0.2), group(0, 1), group(3, 4), group(5, 6)]
    batch = Selection({}, {"dynamic": DynamicSampling()}).collect(Scripted(*groups).roll_out, PLAN)
    assert (len(batch.rounds), batch.sampled, batch.kept) == (3, groups[:6], [groups[1], groups[4]])
    spread = np.concatenate(batch.of_sampled(DrGrpo().estimate(batch.kept)))
    assert spread.tolist() == [0, 0, 0.5, -0.5, 0, 0, 0, -0.5, 0.5, 0, 0]


def test_refills_are_bounded_and_a_shaped_difference_is_no_signal():
    groups = [Group(TASK, [episode(reward=0), episode(response=[2] * 10, reward=0)]) for _ in range(20)]
    selection = Selection({"long": OverlongPenalty()}, {"dynamic": DynamicSampling(max_rounds=4)})
    batch = selection.collect(Scripted(*groups).roll_out, PLAN)
    assert (len(batch.rounds), len(batch.sampled), batch.kept, batch.sampled[0].rewards) == (4, 8, [], [0, -1])


def test_a_truncated_response_stays_in_the_baseline_and_leaves_the_loss():
    made = group(1, 0, 0, 0, length=2)
    made.episodes[0].stop_reason = StopReason.LENGTH
    kept = MaskTruncated().keep([made], seed=0)
    (samples,) = split_into_updates(kept, DrGrpo().estimate(kept), 1, TokenMean(), 2)
    assert [(each.advantages[0], each.weight, each.success_rate) for each in samples] == [(-0.25, 1 / 6, 0.25)] * 3
    assert not made.episodes[0].masked


@pytest.mark.parametrize(
    ("strategy", "shares"),
    [("best_random", [1 / 8, 1 / 8, 1 / 8, 1 / 8, 1 / 2]), ("best_worst", [1 / 2, 0, 0, 0, 1 / 2])],
)
def test_policy_filtration_draws_two_of_five_by_rank(strategy, shares):
    kept = PolicyFiltration(strategy).keep([group(2, 4, 0, None, 1, 3)] * 2000, seed=0)
    counts = Counter(reward for made in kept for reward in made.rewards)
    assert counts.total() == 4000
    assert [counts[reward] / 4000 for reward in range(5)] == pytest.approx(shares, abs=0.025)


def test_whole_groups_are_not_split_to_fill_the_updates():
    groups = [group(1, 0), group(0, 1)]
    sizes = [
        list(map(len, split_into_updates(groups, DrGrpo().estimate(groups), 4, TokenMean(), 1, whole_groups=whole)))
        for whole in (True, False)
    ]
    assert sizes == [[2, 2], [1, 1, 1, 1]]


@pytest.mark.parametrize("rewards", [[1.0, float("nan")], [1.0]])
def test_a_shaper_that_gives_too_few_finite_rewards_is_named(rewards):
    class Faulty(Shaper):
        def shape(self, groups, plan):
            return rewards

    with pytest.raises(RunError, match="shaper mine has to return one finite reward for each of the 2"):
        Selection({"mine": Faulty()}, {}).shape([group(0, 1)], None)
