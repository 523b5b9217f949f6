import math

import pytest
import torch

from components.utils.vocabulary import Entropy, MeanLogprob, ProxyLogprob, TopLogprobs

LN2 = math.log(2)


@pytest.mark.parametrize(
    ("statistic", "expected", "has_gradient"),
    [
        (Entropy(), [1.75 * LN2] * 2, False),
        (Entropy(gradient=True), [1.75 * LN2] * 2, True),
        # Two thirds and one third are left.
        (Entropy(gradient=True, dropped=0.7), [math.log(3) - 2 / 3 * LN2] * 2, True),
        (TopLogprobs(2), [-LN2, -2 * LN2] * 2, True),
        (MeanLogprob(), [-2.25 * LN2] * 2, False),
        (ProxyLogprob(0.3), [-math.inf, -math.log(3)], False),
    ],
)
def test_of_an_eighth_a_half_a_quarter_and_an_eighth(statistic, expected, has_gradient):
    logprobs = torch.tensor([[1 / 8, 1 / 2, 1 / 4, 1 / 8]] * 2, requires_grad=True).log()
    found = statistic(logprobs, torch.tensor([0, 2]))
    assert (found.flatten().tolist(), found.requires_grad) == (pytest.approx(expected), has_gradient)
