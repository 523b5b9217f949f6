import math

import numpy as np
import pytest

from components.modifiers.ace import Ace
from components.modifiers.adora import Adora
from components.modifiers.stcr import Stcr
from components.modifiers.trim import Trim
from components.types import Group, StopReason
from components.types.needs import OLD_LOGPROBS, Need
from tests.episodes import TASK, episode, group


def of_lengths(right, wrong, truncated=()):
    episodes = [episode(response=[2] * length, reward=1) for length in right]
    episodes += [episode(response=[2] * length, reward=0) for length in (*wrong, *truncated)]
    for each in episodes[len(right) + len(wrong) :]:
        each.stop_reason = StopReason.LENGTH
    return Group(TASK, episodes)


def factors(modifier, made):
    return [values[0] / 2 for values in modifier.modify([made], [np.full(each.length, 2.0) for each in made.scored])]


def test_ace_scales_only_failures():
    made = of_lengths([2], [2, 2])
    for each, shift in zip(made.episodes, (5, 0, math.log(3)), strict=True):
        each.measured |= {OLD_LOGPROBS: np.array([2 * shift, 0]) - 9, Need.REFERENCE: np.full(2, -9)}
    assert factors(Ace(alpha=0.5), made) == pytest.approx([1, 1 + math.log(2) / 2, 1 + math.log(4) / 2])


@pytest.mark.parametrize(
    ("right", "wrong", "truncated", "factor"),
    [([1, 4], [1, 5], [], 1), ([3], [1, 5], [], 0.1), ([4], [3], [9], 1), ([1], [], [9], 1), ([], [2], [], 0.1)],
)
def test_adora(right, wrong, truncated, factor):
    assert set(factors(Adora(), of_lengths(right, wrong, truncated))) == {factor}


def test_stcr_scales_failures_that_are_longer_than_the_mean_success():
    assert factors(Stcr(mu=2), of_lengths([1, 5], [2, 3, 5])) == [1, 1, 1, 1, 2 - 1 / 4]
    assert factors(Stcr(mu=2), of_lengths([], [2, 9])) == [1, 1]


def test_trim_whitens_and_zeroes_outliers():
    # mean 1 and variance (16 + 4 * 1) / 5, so 2 and four times -1/2
    advantages = [np.array([5.0]), np.zeros(4)]
    assert np.concatenate(Trim(limit=2.5).modify([group()], advantages)) == pytest.approx([2] + [-0.5] * 4)
    assert np.concatenate(Trim(limit=1.5).modify([group()], advantages)) == pytest.approx([0] + [-0.5] * 4)
