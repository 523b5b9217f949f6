import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from components.advantages.dr_grpo import DrGrpo
from components.losses.cispo import Cispo
from components.losses.covariance import KlCov
from components.losses.dcpo import DynamicClip
from components.losses.gmpo import Gmpo
from components.losses.gppo import Gppo
from components.losses.gspo import Gspo
from components.losses.mirror_descent import MirrorDescent
from components.losses.nft import Nft
from components.losses.ppo_clip import PpoClip
from components.losses.reinforce import Reinforce
from components.losses.rover import Rover
from components.losses.sapo import Sapo
from components.losses.stable_reinforce import PreClip
from components.types.needs import Old
from components.utils.vocabulary import MeanLogprob
from tests.tokens import stats

CLIPPED = [PpoClip(dual_clip=3), Gspo(), Gmpo(), Cispo(), Sapo(), Gppo(), DynamicClip(), PreClip(), KlCov()]
responses = st.lists(st.lists(st.floats(-12, -0.01), min_size=1, max_size=6), min_size=2, max_size=8)


def on_policy(logprobs, advantages, **per_response):
    lengths, flat = list(map(len, logprobs)), np.concatenate(logprobs)
    each = {name: np.repeat(values, lengths) for name, values in per_response.items()}
    measured = {MeanLogprob(): flat, Old(MeanLogprob()): flat}
    return stats(flat, None, np.repeat(advantages, lengths), np.repeat(range(len(lengths)), lengths), measured, **each)


def gradient(loss, tokens):
    return torch.autograd.grad((loss(tokens).values * tokens.weights).sum(), tokens.logprobs)[0].numpy()


@pytest.mark.parametrize("loss", CLIPPED, ids=lambda loss: type(loss).__name__)
@given(logprobs=responses, seed=st.integers(0, 99))
def test_on_policy_a_clipped_loss_has_the_plain_policy_gradient(loss, logprobs, seed):
    advantages, weights = np.random.default_rng(seed).normal(size=(2, len(logprobs)))
    tokens = on_policy(logprobs, advantages, weights=abs(weights))
    assert gradient(loss, tokens) == pytest.approx(gradient(Reinforce(), tokens), rel=1e-4, abs=1e-6)


@given(logprobs=responses, seed=st.integers(0, 99))
def test_nft_has_the_gradient_of_dr_grpo(logprobs, seed):
    rewards = np.array([1, 0, *np.random.default_rng(seed).integers(2, size=len(logprobs) - 2)], float)
    tokens = on_policy(
        logprobs, DrGrpo().of_rewards(rewards), succeeded=rewards, success_rate=0 * rewards + rewards.mean()
    )
    assert gradient(Nft(), tokens) == pytest.approx(gradient(PpoClip(), tokens), rel=1e-4)


@pytest.mark.parametrize(
    "loss", [*CLIPPED[:-1], Reinforce(), MirrorDescent(), Rover()], ids=lambda loss: type(loss).__name__
)
@given(logprobs=responses)
def test_a_loss_vanishes_without_advantage_exactly_where_it_says_so(loss, logprobs):
    same = on_policy(logprobs, [0.0] * len(logprobs))
    moved = stats(same.logprobs, same.old_logprobs - 0.5, 0.0, same.episode, same.measured)
    assert loss.vanishes_without_advantage or loss.vanishes_on_policy
    assert not gradient(loss, same).any() and not loss(same).values.any()
    assert gradient(loss, moved).any() != loss.vanishes_without_advantage
