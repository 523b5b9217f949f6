import pytest
import torch

from components.advantages.base import AdvantageModifier
from components.advantages.dr_grpo import DrGrpo
from components.algorithm import Algorithm
from components.losses.aggregation import TokenMean
from components.losses.base import TokenStats, TokenWeight
from components.losses.ppo_clip import PpoClip
from components.regularisers.kl import K2
from components.regularisers.reference import Frozen
from tests.episodes import group


class Doubled(AdvantageModifier):
    def modify(self, groups, advantages):
        return [2 * values for values in advantages]


class ByLogprob(TokenWeight):
    def __call__(self, tokens):
        return -tokens.logprobs


def algorithm(**slots):
    return Algorithm(DrGrpo(), PpoClip(), TokenMean(), K2(), Frozen(), **slots)


def test_modifiers_follow_the_estimator():
    assert algorithm(modifiers={"double": Doubled()}).advantages([group(1, 0)]) == [1, -1]


def test_weights_scale_only_the_policy_loss_and_carry_no_gradient():
    logprobs = torch.tensor([-3.0], requires_grad=True)
    old = logprobs.detach()
    tokens = TokenStats(logprobs, old, old, torch.tensor([2.0]), torch.tensor([0]), torch.tensor([-1.0]))
    values = algorithm(beta=0.5, token_weights={"own": ByLogprob()}).objective(tokens).values
    values.backward()
    assert values.item() == pytest.approx(-2 * 3 + 0.5 * 2**2 / 2)
    assert logprobs.grad.item() == pytest.approx(-2 * 3 + 0.5 * -2)


def test_a_kl_term_needs_the_reference_and_every_sample():
    assert (algorithm().needs_reference, algorithm().vanishes_without_advantage) == (False, True)
    assert (algorithm(beta=0.1).needs_reference, algorithm(beta=0.1).vanishes_without_advantage) == (True, False)
