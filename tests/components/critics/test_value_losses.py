import math

import pytest
import torch

from components.critics.losses import ClippedMse, HlGauss
from components.types.needs import OLD_VALUES, Need
from tests.tokens import stats


def outcome(loss, outputs, target, old=0.0):
    outputs = torch.tensor([outputs], requires_grad=True)
    term = loss(stats([-1.0], measured={Need.VALUES: outputs, OLD_VALUES: [old], Need.RETURNS: [target]}))
    term.values.backward()
    return term.values.item(), outputs.grad[0].tolist(), term.metrics


@pytest.mark.parametrize(
    ("value", "target", "loss", "gradient"),
    [(1.25, 2.0, 0.75**2 / 2, -0.75), (2.0, 2.5, 1 / 2, 0), (2.0, 0.0, 2, 2), (0.0, -1.5, 2, 0)],
)
def test_clipped_mse_around_an_old_value_of_one(value, target, loss, gradient):
    assert outcome(ClippedMse(eps=0.5), [value], target, old=1.0)[:2] == (loss, [gradient])


@pytest.mark.parametrize("target", [0.0, -7.0])
def test_hl_gauss(target):
    # A normal distribution has 0.34134 within one deviation above its mean, and 0.13591 in the next.
    first = 0.34134 / (0.34134 + 0.13591)
    loss, gradient, metrics = outcome(HlGauss(bins=2, low=0, high=2, sigma=1), [0.0, math.log(3)], target)
    assert loss == pytest.approx(-first * math.log(1 / 4) - (1 - first) * math.log(3 / 4), rel=1e-4)
    assert gradient == pytest.approx([1 / 4 - first, first - 1 / 4], rel=1e-4)
    assert metrics["critic/value"].item() == pytest.approx(0.5 / 4 + 1.5 * 3 / 4)
    assert metrics["critic/out_of_range"].item() == (target < 0)
