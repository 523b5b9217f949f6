import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from components.advantages.dr_grpo import DrGrpo
from components.advantages.grpo import Grpo
from components.advantages.rloo import Rloo
from tests.episodes import group

ESTIMATORS = [Grpo(), DrGrpo(), Rloo()]
rewards = st.floats(-100, 100)


def per_episode(estimator, *groups):
    return [values[0] for values in estimator.estimate(groups)]


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        # mean 1/4; sample variance (9/16 + 3/16) / 3 = 1/4
        (Grpo(), [1.5, -0.5, -0.5, -0.5]),
        (DrGrpo(), [0.75, -0.25, -0.25, -0.25]),
        # 1 - 0, and 0 - 1/3
        (Rloo(), [1, -1 / 3, -1 / 3, -1 / 3]),
    ],
)
def test_one_right_of_four(estimator, expected):
    assert per_episode(estimator, group(1, 0, 0, 0)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@given(reward=st.one_of(st.just(0.2), st.just(0.1), rewards), size=st.integers(1, 17))
def test_equal_rewards_give_exactly_zero(estimator, reward, size):
    assert per_episode(estimator, group(*[reward] * size)) == [0] * size


def test_rewards_that_differ_by_rounding_give_next_to_nothing():
    assert np.abs(per_episode(Grpo(), group(0.1 + 0.2, 0.3, 0.3))).max() < 1e-9


@given(values=st.lists(rewards, min_size=2, max_size=16))
def test_grpo_is_centred_and_bounded(values):
    advantages = per_episode(Grpo(), group(*values))
    assert sum(advantages) == pytest.approx(0, abs=1e-6)
    assert np.abs(advantages).max() <= math.sqrt(len(values))


def test_an_unscored_episode_stays_out_of_the_baseline():
    assert per_episode(DrGrpo(), group(1, None, 0)) == [0.5, -0.5]


def test_groups_of_any_size_keep_their_own_baseline():
    assert per_episode(DrGrpo(), group(1, 0), group(None), group(5), group(3, 3, 0)) == [0.5, -0.5, 0, 1, 1, -2]


def test_every_sampled_token_gets_the_advantage():
    assert [list(values) for values in DrGrpo().estimate([group(1, 0, length=3)])] == [[0.5] * 3, [-0.5] * 3]
