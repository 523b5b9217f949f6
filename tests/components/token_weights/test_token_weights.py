import math

import pytest

from components.token_weights.mask_mastered import MaskMastered
from components.token_weights.steer import Steer
from components.utils.vocabulary import Entropy
from tests.tokens import stats

LN2 = math.log(2)


@pytest.mark.parametrize(("scale", "exponents"), [(1, [1, 0.5, 0.25, 0]), (0.005, [0.5, 0.25, 0.125, 0])])
def test_steer(scale, exponents):
    # q = 1/2 and lp + H = 1, so O = |A| r / 2 = 2, 1, 1/2 and 0, times the scale. O_max is at least 0.02.
    advantages = [scale * each for each in (2, -2, 1, 0)]
    tokens = stats([-LN2] * 4, [-2 * LN2, -LN2, -LN2, -LN2], advantages, measured={Entropy(): [1 + LN2] * 4})
    assert Steer(floor=0.8)(tokens).tolist() == pytest.approx([0.8**each for each in exponents])


def test_only_a_sure_token_of_a_low_entropy_success_is_masked():
    logprobs = [math.log(each) for each in (0.995, 0.98, 0.995, 0.995, 0.995)]
    entropy = {Entropy(): [0.3, 0.0, 0.1, 0.5, 0.0]}
    tokens = stats(logprobs, episode=[0, 0, 1, 1, 2], measured=entropy, succeeded=[1, 1, 1, 1, 0])
    assert MaskMastered()(tokens).tolist() == [0, 1, 1, 1, 1]
