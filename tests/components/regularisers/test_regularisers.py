import math

import pytest
import torch

from components.errors import ConfigError
from components.regularisers.aent import AEnt
from components.regularisers.aer import Aer
from components.regularisers.dads import Dads
from components.regularisers.entropy import EntropyBonus
from components.regularisers.kdrl import Kdrl
from components.regularisers.lp_reg import LpReg
from components.regularisers.reference import MovingAverage, Reset
from components.regularisers.sqrt_chi2 import SqrtChi2
from components.types.needs import Need, Old
from components.utils.vocabulary import Entropy, ProxyLogprob
from tests.tokens import assert_term, stats

LN2 = math.log(2)


def bonus(loss, entropy, **others):
    (need,) = loss.needs
    assert need.gradient
    return loss(stats([-1.0] * len(entropy), measured={need: entropy}, **others)).values.tolist()


def resumed(loss):
    again = type(loss)(**{key: value for key, value in vars(loss).items() if not key.startswith("_")})
    again.load_state_dict(loss.state_dict())
    return again


def test_the_entropy_bonus():
    assert bonus(EntropyBonus(weight=0.5), [1.0, 3.0]) == [-0.5, -1.5]


def test_a_statistic_that_was_not_declared_says_so():
    with pytest.raises(ConfigError, match="Add it to the class's `needs`"):
        stats([-1.0])[Entropy()]


def test_aent_adapts_after_its_warm_up_and_within_its_limits():
    loss, weights = AEnt(weight=1.0, band=(2, 3), limits=(0.5, 2), rate=0.5, warmup=1), []
    for entropy in (0, 1, 2.5, 3.5, 0, 9):
        loss.observe({"aent/entropy": entropy})
        loss = resumed(loss)
        weights += bonus(loss, [1.0])
    assert weights == [-1, -1.5, -1.5, -1.25, -2, -0.5]


def test_aer_steers_towards_a_share_of_the_first_entropy():
    loss, alphas = Aer(hard=0.2, target=0.5, rate=0.25), []
    for entropy in (4, 1, 1.5, 2, 3, 1):
        loss.observe({"aer/entropy": entropy})
        loss = resumed(loss)
        alphas += bonus(loss, [1.0], success_rate=0.0)
    assert alphas == [0, -0.25, -0.5, -0.5, -0.25, -0.5]
    assert bonus(loss, [2.0] * 3, success_rate=[0.05, 0.2, 0.9]) == pytest.approx([-0.75, 0, 0])
    loss.hard = 0
    assert bonus(loss, [2.0] * 2, success_rate=[0, 0.05]) == [-1, 0]


def test_lp_reg_protects_the_least_likely_negative_tokens_that_the_proxy_keeps():
    # Four of the five with A < 0 are chosen. Of those, one is noise, one is above its proxy and one is capped.
    proxy = {Old(ProxyLogprob(0.02)): [-8 + LN2, -math.inf, -7.0, -1.0, -0.5, -1.0]}
    tokens = stats([-8.0, -7.0, -6.0, -5.0, -1.0, -9.0], advantages=[-1] * 5 + [1], measured=proxy)
    assert_term(LpReg(share=0.8, beta=2), tokens, [2 * (1 - LN2), 0, 0, 20, 0, 0], [-2, 0, 0, 0, 0, 0])
    assert_term(LpReg(share=0.3), tokens, [0] * 6, [0] * 6)


@pytest.mark.parametrize(
    ("distance", "root", "slope"),
    [
        # X = (2 + 1/2 - 2 + 0) / 2 = 1/4, and dX = (2 - 1/2) / 2
        (LN2, 0.5, 0.75 / (2 * 0.5)),
        (0.001, 0.01, 0),
        # exp(11) counts as 2 exp(10), with a slope of exp(10)
        (11, math.sqrt(math.exp(10) - 1), math.exp(10) / 4 / math.sqrt(math.exp(10) - 1)),
    ],
)
def test_sqrt_chi2_adds_one_number_whatever_the_aggregation(distance, root, slope):
    reference = {Need.REFERENCE: [-1 - distance, -1.0, -1.0]}
    tokens = stats([-1.0] * 3, episode=[0, 0, 1], measured=reference, weights=[1, 1, 2])
    assert_term(SqrtChi2(beta=2), tokens, [2 * root / 4] * 3, [2 * slope, 2 * slope, 0])


def test_dads_eases_the_kl_of_a_success_by_its_groups_rate():
    rate = LN2 / math.e
    tokens = stats(
        [-2.0] * 3, None, [1, -1, 1], [0, 1, 2], {Need.REFERENCE: [LN2 - 2] * 3}, success_rate=[rate, rate, 1]
    )
    assert_term(Dads(beta=2), tokens, [1 - LN2, 2 - 2 * LN2, 2 - 2 * LN2], [-1, -2, -2])


@pytest.mark.parametrize(
    ("loss", "betas"),
    [
        (Kdrl(beta=0.5), [0.5] * 3),
        (Kdrl(beta=0.5, decay=0.1), [0.3] * 3),
        (Kdrl(beta=0.5, decay=1, floor=0.2, responses="failures"), [0, 0.2, 0.2]),
        (Kdrl(beta=0.5, responses="failed_groups"), [0, 0, 0.5]),
    ],
)
def test_kdrl(loss, betas):
    teacher = {Need.TEACHER: torch.full((3,), -1.0)}
    tokens = stats([-4.0] * 3, measured=teacher, succeeded=[1, 0, 0], success_rate=[0.5, 0.5, 0], step=3)
    assert_term(loss, tokens, [4.5 * beta for beta in betas], [-3 * beta for beta in betas])


def test_when_and_how_far_a_reference_follows():
    assert [Reset(every=2).pull(step) for step in (1, 2, 3, 4)] == [0, 1, 0, 1]
    assert [MovingAverage(share=0.25, every=3).pull(step) for step in (1, 2, 3)] == [0, 0, 0.25]
