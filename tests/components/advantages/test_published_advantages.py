import copy
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from components.advantages.batch_scaled import LitePpo, ScaleRl
from components.advantages.dcpo import Dcpo
from components.advantages.gae import Gae
from components.advantages.lens import Lens
from components.advantages.pass_at_k import PassAtK
from components.advantages.quantile import Quantile
from components.advantages.reinforce_pp import ReinforcePp, ReinforcePpBaseline
from components.advantages.remax import ReMax
from components.advantages.reward import RewardToGo
from components.advantages.w_reinforce import WReinforce
from components.types import Group, Score
from components.types.needs import OLD_LOGPROBS, OLD_VALUES
from tests.episodes import TASK, episode, group

ROOT_HALF = math.sqrt(0.5)


def flat(advantages):
    return np.concatenate(advantages).tolist()


def near(values):
    return pytest.approx(values, rel=1e-4, abs=1e-9)


@pytest.mark.parametrize(
    ("estimator", "rewards", "expected"),
    [
        (RewardToGo(), [[1, None, -2]], [1, -2]),
        # mean 1, sample variance (4 + 1 + 1 + 0) / 3
        (ReinforcePp(), [[3], [0], [0, 1]], [2 * ROOT_HALF, -ROOT_HALF, -ROOT_HALF, 0]),
        # centred 1, -1, 0, 0: sample variance 2 / 3
        (ReinforcePpBaseline(), [[2, 0], [5, 5]], [math.sqrt(1.5), -math.sqrt(1.5), 0, 0]),
        # the rewards' mean is 3 and their sample variance (1 + 9 + 4 + 4) / 3
        (LitePpo(), [[2, 0], [5, 5]], [1 / math.sqrt(6), -1 / math.sqrt(6), 0, 0]),
        (ScaleRl(), [[2, 0], [5, 5]], [math.sqrt(1.5), -math.sqrt(1.5), 0, 0]),
        (WReinforce(), [[1, 0, 0.3, 7]], [0.1, -1, -1, 0.1]),
        (WReinforce(right=1, wrong=0), [[0, 0], [1, -1]], [0, 0, 1, 0]),
        # Hard: the baseline is 0. Easy: it is 1. The sample deviation is 1/2 both times.
        (Quantile(), [[1, 0, 0, 0], [1, 1, 1, 0]], [2, 0, 0, 0, 0, 0, 0, -2]),
        # Exactly two fifths are 0, which is enough. The sample variance is 0.3.
        (Quantile(), [[0, 0, 1, 1, 1]], [0, 0, *[1 / math.sqrt(0.3)] * 3]),
        # m = 1 - 3/6 and s = 1/2; a failure's partner fails too with chance 2/3
        (PassAtK(k=2), [[1, 0, 0, 0]], [1, -1 / 3, -1 / 3, -1 / 3]),
        (PassAtK(k=2), [[1, 1, 1, 0], [0, 0, 0], [1]], [0] * 8),
    ],
)
def test_by_hand(estimator, rewards, expected):
    assert flat(estimator.estimate([group(*row) for row in rewards])) == near(expected)


@pytest.mark.parametrize(
    "estimator", [LitePpo(), ScaleRl(), Quantile(), PassAtK(2), Dcpo(), ReinforcePp(), ReinforcePpBaseline()]
)
@given(reward=st.floats(-100, 100), size=st.integers(1, 9))
def test_equal_rewards_give_exactly_zero(estimator, reward, size):
    assert flat(copy.deepcopy(estimator).estimate([group(*[reward] * size, length=2)])) == [0] * 2 * size


def test_whitening_counts_tokens_not_responses():
    batch = [Group(TASK, [episode(response=[2] * 3, reward=1), episode(reward=0)])]
    assert flat(ReinforcePp().estimate(batch)) == near([0.5, 0.5, 0.5, -1.5])


def three_tokens():
    """Rewards of 0, -1 and 3, and values of 1, 2 and 4."""
    made = episode(response=[2] * 3, reward=2)
    made.token_rewards[2] = -1
    made.measured[OLD_VALUES] = np.array([1.0, 2.0, 4.0])
    return [Group(TASK, [made])]


def test_rewards_are_discounted_from_their_own_tokens():
    assert flat(RewardToGo(gamma=0.5).estimate(three_tokens())) == near([0.25, 0.5, 3])


def test_gae():
    # δ = 0 + 1 - 1, -1 + 2 - 2, 3 - 4; then A = δ + A(next) / 4
    gae = Gae(gamma=0.5, lam=0.5, whiten=False)
    assert flat(gae.estimate(three_tokens())) == near([-0.3125, -1.25, -1])
    assert flat(Gae(0.5, 0.5).returns(three_tokens())) == near([0.6875, 0.75, 3])
    # With gamma and lam at 1, A is the return less the value: 1, 0, -1, which is white already.
    assert flat(Gae().estimate(three_tokens())) == near([1, 0, -1])


def test_remax_subtracts_the_greedy_reward_and_trains_nothing_without_one():
    groups = [group(1, 0), group(1, 0)]
    groups[0].greedy, groups[1].greedy = episode(reward=0.25), episode(reward=None)
    assert flat(ReMax().estimate(groups)) == [0.75, -0.25, 0, 0]


@pytest.mark.parametrize(
    ("rewards", "confidences", "expected"),
    [
        # D = 1, so R' = -0.5 / (2 * 0.5) and -0.2 / (2 * 0.8), which are 3/16 from their mean
        ([0, 0], [0.5, 0.2], [-0.25 * 3 / 16, 0.25 * 3 / 16]),
        # D = max(1, 3 * 0.5), so R' = 1, -1/6, -1/15: mean 23/90, sample variance 3387/8100
        ([1, 0, 0], [0.5, 0.5, 0.25], [each / math.sqrt(3387) for each in (67, -38, -29)]),
        # D = max(1, 3 * 0.1), so R' = 1, -1/3, -1/9: mean 5/27, sample variance 372/729
        ([1, 0, 0], [0.1, 0.5, 0.25], [each / math.sqrt(372) for each in (22, -14, -8)]),
        ([1, 1], [0.5, 0.2], [0, 0]),
    ],
)
def test_lens(rewards, confidences, expected):
    made = group(*rewards, length=2)
    for each, confidence in zip(made.episodes, confidences, strict=True):
        each.measured[OLD_LOGPROBS] = np.log([confidence * 2, confidence / 2])
    assert flat(Lens().estimate([made]))[::2] == near(expected)


def test_dcpo_smooths_over_visits_and_remembers_them_through_its_state():
    first, second = Dcpo(), Dcpo()
    assert flat(first.estimate([group(1, 0)])) == near([ROOT_HALF, -ROOT_HALF])
    # mean 3/4, variance (1/2 + 0 + 1/8) / 2: b = 1/√5, a = 0
    assert flat(first.estimate([group(1, 1)])) == near([1 / math.sqrt(20)] * 2)
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    # mean 2/3, variance (5/8 + 1/2 + 1/24) / 3 = 7/18: b = √(2/7), -2√(2/7), and a = ±√(1/2)
    b = math.sqrt(2 / 7)
    assert flat(second.estimate([group(1, 0)])) == near([(ROOT_HALF + 2 * b) / 3, -(2 * ROOT_HALF + 2 * b) / 3])


def test_a_success_is_read_from_the_unshaped_reward_and_never_from_the_verifier():
    made = group(0, 0)
    made.episodes[0].score, made.episodes[1].score = Score(0.1, False, unshaped=1.0), Score(0.0, True)
    assert flat(WReinforce().estimate([made])) == [0.1, -1]
