"""Values, and gradients with respect to the log-probabilities. A ratio's own gradient is the ratio."""

import math

import pytest
import torch

from components.errors import ConfigError
from components.losses.cispo import Cispo
from components.losses.covariance import ClipCov, KlCov
from components.losses.dcpo import DynamicClip
from components.losses.gmpo import Gmpo
from components.losses.gppo import Gppo
from components.losses.gspo import Gspo
from components.losses.mirror_descent import MirrorDescent
from components.losses.nft import Nft
from components.losses.pacs import Pacs
from components.losses.rapid import Rapid
from components.losses.reinforce import Reinforce
from components.losses.rover import Rover
from components.losses.sapo import Sapo
from components.losses.simko import SimKo
from components.losses.stable_reinforce import PreClip
from components.types.needs import Old
from components.utils.vocabulary import Entropy, MeanLogprob, TopLogprobs
from tests.tokens import assert_term, at_ratios, stats

LN2, LN3 = math.log(2), math.log(3)
GPPO = Gppo(eps_low=0.2, eps_high=0.3, beta_low=0.5, beta_high=2.0, dual_clip=3.0)


@pytest.mark.parametrize(
    ("loss", "ratio", "advantage", "value", "gradient"),
    [
        (Reinforce(), 2, 3, -3 * (LN2 - 2), -3),
        (Cispo(floor=0.5, cap=3), 2, 3, -6 * (LN2 - 2), -6),
        (Cispo(floor=0.5, cap=3), 4, -1, 3 * (2 * LN2 - 2), 3),
        (Cispo(floor=0.5, cap=3), 0.25, 1, -0.5 * (-2 * LN2 - 2), -0.5),
        # sigmoid(ln 3) = 3/4, and its slope is 3/16
        (Sapo(1, 2), 1 + LN3, 2, -2 * 4 * 3 / 4, -2 * 4 * 3 / 16 * (1 + LN3)),
        (Sapo(1, 2), 1 + LN3 / 2, -2, 2 * 2 * 3 / 4, 2 * 4 * 3 / 16 * (1 + LN3 / 2)),
        (GPPO, 1.25, 2, -2.5, -2.5),
        (GPPO, 4, 2, -2 * 2 * 1.3, -2 * 2 * 1.3),
        (GPPO, 0.5, 2, -1, -1),
        (GPPO, 0.5, -2, 2 * 0.5 * 0.8, 2 * 0.5 * 0.8),
        (GPPO, 2, -2, 4, 4),
        (GPPO, 4, -2, 6, 0),
        (PreClip(max_ratio=10), 5, -2, 10, 10),
        (PreClip(max_ratio=10), 50, -2, 20, 0),
        (PreClip(max_ratio=10), 0.01, 2, -0.2, 0),
        (PreClip(max_ratio=10), 5, 2, -2.4, 0),
    ],
)
def test_one_token(loss, ratio, advantage, value, gradient):
    assert_term(loss, at_ratios([ratio], advantage), [value], [gradient])


def test_cispo_against_the_sampler():
    assert_term(Cispo(against="sampler"), stats([-1.0], sampler=-1 - LN3), [3], [-3])


@pytest.mark.parametrize(
    ("probability", "ratio", "advantage", "value", "gradient"),
    [
        # q = 1: between (1 + √0.36) / 2 = 0.8 and (1 + √4) / 2 = 1.5
        (1, 1.4, 1, -1.4, -1.4),
        (1, 1.6, 1, -1.5, 0),
        (1, 0.7, -1, 0.8, 0),
        # q = 1/8: between 1/2 and (1 + √25) / 2 = 3
        (1 / 8, 2.9, 1, -2.9, -2.9),
        (1 / 8, 3.1, 1, -3, 0),
        (1 / 8, 0.6, -1, 0.6, 0.6),
        (1 / 8, 0.4, -1, 0.5, 0),
        (1e-6, 11, 1, -10, 0),
        (1e-6, 11, -1, 10, 0),
    ],
)
def test_dcpo(probability, ratio, advantage, value, gradient):
    tokens = at_ratios([ratio], advantage, old=math.log(probability))
    assert_term(DynamicClip(eps_low=0.16, eps_high=0.75), tokens, [value], [gradient])


@pytest.mark.parametrize(
    ("ratios", "advantage", "value", "gradient"),
    # The geometric means are 1.2, 2 and 0.5.
    [
        ([2.4, 0.6], 2, -2.4, -2.4),
        ([4, 1], 2, -2.6, 0),
        ([4, 1], -2, 4, 4),
        ([1, 0.25], -2, 1.6, 0),
        ([1, 0.25], 2, -1, -1),
    ],
)
def test_gspo(ratios, advantage, value, gradient):
    tokens = at_ratios([*ratios, 1], [advantage, advantage, 1], episode=[0, 0, 1])
    assert_term(Gspo(0.2, 0.3), tokens, [value, value, -1], [gradient, gradient, -1])


def test_gmpo_clips_each_token_on_the_side_of_its_advantage():
    # With eps = ln 2, the ratios 8 and 1/8 count as (2, 1/8) where A > 0, and as (8, 1/2) where A < 0.
    tokens = at_ratios([8, 1 / 8] * 2, [3, 3, -3, -3], episode=[0, 0, 1, 1])
    assert_term(Gmpo(eps=LN2), tokens, [-1.5, -1.5, 6, 6], [0, -1.5, 6, 0])


@pytest.mark.parametrize(
    ("loss", "succeeded", "rate", "ratio", "value", "gradient"),
    [
        (Nft(), True, 0.25, 2, -0.75 * LN2, -0.75),
        # x = (1 - 1/8) / (3/4) = 7/6, and dx = -1/6
        (Nft(), False, 0.25, 0.5, -0.75 * math.log(7 / 6), 0.75 / 7),
        # x = 2/3 counts as 1, and dx = -2/3 goes through
        (Nft(), False, 0.25, 2, 0, 0.5),
        (Nft(floor=0.5), False, 0.25, 8, 0.75 * LN2, 0.75 * (8 / 3) / 0.5),
        (Nft(weight="root_odds"), True, 0.2, 2, -2 * LN2, -2),
        (Nft(weight="one"), False, 0.0, 1, 0, 0.02 / 0.98),
        (Nft(), True, 1.0, 1, 0, -0.02),
    ],
)
def test_nft(loss, succeeded, rate, ratio, value, gradient):
    assert_term(loss, at_ratios([ratio], 0, succeeded=succeeded, success_rate=rate), [value], [gradient])


def test_pacs():
    # s = ln 9, 0, 0, so the logits are ln 9, -ln 3, -ln 3. The weights are 3/2, 3/4, 3/4, and 1 in the group of one.
    tokens = at_ratios(
        [3, 1, 1, 1, 3],
        episode=[0, 0, 1, 2, 3],
        group=[0, 0, 0, 0, 1],
        succeeded=[1, 1, 0, 0, 0],
        weights=[0.5, 0.5, 1, 1, 1],
    )
    values = [1.5 * math.log(10 / 9)] * 2 + [0.75 * math.log(4 / 3)] * 2 + [math.log(10)]
    # With respect to the logits: -3/20, 3/16, 3/16. Each s also stands, times -1/2, in the two others.
    right, wrong = 2 * (-3 / 20 - 3 / 16), 2 * (3 / 16 + 3 / 40 - 3 / 32)
    assert_term(Pacs(beta=2), tokens, values, [right, right, wrong, wrong, 2 * 0.9])


def test_rapid():
    # w = min(3, 2) and 1/2, so the baseline is (2 * 1 + 0.5 * 0.5) / 2 = 9/8. The other group has its own.
    sampler = [-1 - LN3, -1, -1 + LN2, -1]
    tokens = stats([-1.0] * 4, -9.0, [1, 1, 0.5, 7], [0, 0, 1, 2], sampler=sampler, group=[0, 0, 0, 1])
    assert_term(Rapid(), tokens, [-1 / 4, -1 / 4, -5 / 16, 0], [1 / 4, 1 / 4, 5 / 16, 0])


@pytest.mark.parametrize("episode", [[0, 0, 1], [0, 0, 0]])
def test_rover_looks_one_token_ahead_within_a_response(episode):
    measured = {MeanLogprob(): [-1.0, -2.0, -3.0], Old(MeanLogprob()): [-5.0, -2.5, -4.0]}
    # Q = 2 * 0.5. The targets are 3 + 2 * 0.5, then 3 + 2 * 1 if the response goes on, and 3.
    errors = [-3, -2 if episode[2] else -4, -2]
    tokens = stats([-1.0] * 3, -1.5, 3.0, episode, measured)
    assert_term(Rover(rho=2), tokens, [error**2 for error in errors], [4 * error for error in errors])


def test_mirror_descent():
    # S = -3 and S - S_old = 1
    tokens = stats([-1.0, -2.0], [-1.5, -2.5], 2.0, weights=0.5)
    assert_term(MirrorDescent(tau=0.5), tokens, [6.25, 6.25], [-1.5, -1.5])


def covarying(**others):
    """The means are 0 and -4, so the covariances are 2, 4, 6, 3 and 0."""
    return stats([-2.0, -2.0, -7.0, -7.0, -2.0], advantages=[1, 2, -2, -1, 0], **others)


def test_kl_cov_restrains_the_highest_covariances():
    tokens = covarying(old=[-2, -2 - LN2, -7 + LN2, -7 + LN2, -2])
    assert_term(KlCov(share=0.4, beta=3), tokens, [-1, -4 + 3 * LN2, 1 + 3 * LN2, 0.5, 0], [-1, -4 + 3, 1 - 3, 0.5, 0])
    assert KlCov()(tokens).metrics["policy/restrained"].tolist() == [0, 0, 1, 0, 0]


def test_clip_cov_drops_unclipped_tokens_inside_the_bounds():
    tokens = covarying(old=[-2, -2 - LN3, -7, -7, -2])  # The second is clipped at 2, and the third is above 5.
    assert_term(ClipCov(share=1.0), tokens, [0, -4, 2, 0, 0], [0, 0, 2, 0, 0])
    chosen = {tuple(ClipCov()(covarying(seed=seed)).metrics["policy/restrained"].tolist()) for seed in range(30)}
    assert chosen == {(1, 0, 0, 0, 0), (0, 1, 0, 0, 0), (0, 0, 0, 1, 0)}


def test_simko_acts_only_above_each_responses_own_quantile():
    top = torch.tensor([[-1.0, -3.0]] * 7, requires_grad=True)
    measured = {Entropy(): [1.0, 2.0, 9.0, 0.1, 0.2, 0.3, 0.4], TopLogprobs(2): top}
    logprobs = [-1.0] * 6 + [-3.0]
    tokens = stats(logprobs, None, [2] * 3 + [-2] * 4, [0] * 3 + [1] * 4, measured, succeeded=[1] * 3 + [0] * 4)
    loss = SimKo(smoothing=0.25, k=2, quantile=0.5, top_penalty=1.5)
    term = assert_term(loss, tokens, [-2, -2, -2, 2, 2, 3, 2], [-2, -2, -1.5, 2, 2, 3, 2])
    (on_top,) = torch.autograd.grad(term.values.sum(), top)
    assert on_top.tolist() == [[0, 0]] * 2 + [[-0.25, -0.25]] + [[0, 0]] * 4


def test_clip_cov_refuses_a_band_that_holds_nothing():
    with pytest.raises(ConfigError, match=r"algo\.loss\.low=5"):
        ClipCov(low=5, high=1)
