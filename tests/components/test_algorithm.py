import numpy as np
import pytest

from components.advantages.base import AdvantageModifier
from components.advantages.dr_grpo import DrGrpo
from components.advantages.gae import Gae
from components.advantages.reward import RewardToGo
from components.algorithm import Algorithm
from components.critics.spec import ValueHead
from components.errors import ConfigError
from components.losses.aggregation import TokenMean
from components.losses.base import Loss, Term, TokenWeight
from components.losses.cispo import Cispo
from components.losses.corrections import Truncated, Uncorrected
from components.losses.ppo_clip import PpoClip
from components.losses.rover import Rover
from components.regularisers.kl import K1, K2
from components.regularisers.kl_control import Adaptive
from components.regularisers.reference import Frozen
from components.types.needs import OLD_LOGPROBS, OLD_VALUES, Need
from components.utils.vocabulary import Entropy
from tests.episodes import group
from tests.tokens import stats


class Doubled(AdvantageModifier):
    def modify(self, groups, advantages):
        return [2 * values for values in advantages]


class ByLogprob(TokenWeight):
    def __call__(self, tokens):
        return -tokens.logprobs


def algorithm(**slots):
    usual = {"advantage": DrGrpo(), "loss": PpoClip(), "aggregation": TokenMean(), "kl": K2(), "reference": Frozen()}
    return Algorithm(**usual | slots)


def test_modifiers_follow_the_estimator():
    assert algorithm(modifiers={"double": Doubled()}).advantages([group(1, 0)]) == [1, -1]


def test_weights_scale_only_the_policy_loss_and_carry_no_gradient():
    tokens = stats([-3.0], advantages=2.0, measured={Need.REFERENCE: [-1.0]})
    values = algorithm(beta=0.5, token_weights={"own": ByLogprob()}).objective(tokens).values
    values.backward()
    assert values.item() == pytest.approx(-2 * 3 + 0.5 * 2**2 / 2)
    assert tokens.logprobs.grad.item() == pytest.approx(-2 * 3 + 0.5 * -2)


@pytest.mark.parametrize(
    ("slots", "reference", "skips_first", "skips_later"),
    [
        ({}, False, True, True),
        ({"beta": 0.1}, True, False, False),
        ({"loss": Rover()}, False, True, False),
        ({"advantage": Gae()}, False, False, False),
    ],
)
def test_what_it_needs_and_what_it_may_skip(slots, reference, skips_first, skips_later):
    made = algorithm(**slots)
    assert made.needs(Need.REFERENCE) == reference
    assert [made.vanishes_without_advantage(on_policy=first) for first in (True, False)] == [skips_first, skips_later]


@pytest.mark.parametrize(
    ("advantage", "expected"),
    [
        # The first response pays 0.5 * (1, 3), and the second nothing.
        (RewardToGo(), [[1 - 2, 1 - 1.5], [0, 0]]),
        (DrGrpo(), [[-0.5, -0.5], [0.5, 0.5]]),
    ],
)
def test_a_kl_term_in_the_reward_is_charged_token_by_token_and_not_again_in_the_loss(advantage, expected):
    made, batch = algorithm(advantage=advantage, kl=K1(), beta=0.5, kl_in="reward"), group(1, 0, length=2)
    for episode, gaps in zip(batch.episodes, ([1.0, 3.0], [0.0, 0.0]), strict=True):
        episode.measured |= {OLD_LOGPROBS: np.array(gaps) - 5, Need.REFERENCE: np.full(2, -5.0)}
    assert np.array(made.advantages([batch])) == pytest.approx(np.array(expected))
    assert batch.rewards == [1, 0]
    term = made.objective(stats([-3.0], advantages=0.0, measured={Need.REFERENCE: [-1.0]}))
    assert (term.values.item(), term.metrics["policy/kl"].item()) == (0, -2)


@pytest.mark.parametrize(("kl", "factor"), [(0.11, 1 + 0.1 / 2), (5.0, 1 + 0.2 / 2), (0.0, 1 - 0.2 / 2)])
def test_an_adaptive_weight_moves_by_a_bounded_error(kl, factor):
    made = algorithm(beta=0.5, kl_control=Adaptive(target=0.1, horizon=128))
    made.observe({"policy/kl": kl}, episodes=64)
    tokens = stats([-3.0], advantages=0.0, measured={Need.REFERENCE: [-1.0]})
    assert made.objective(tokens).values.item() == pytest.approx(0.5 * factor * 2)


def test_the_critics_loss_is_added_at_its_share():
    tokens = stats([-1.0], advantages=2.0, measured={Need.VALUES: [[0.25]], OLD_VALUES: [0.25], Need.RETURNS: [1.25]})
    assert algorithm(advantage=Gae(), critic=ValueHead(share=0.1)).objective(tokens).values.item() == pytest.approx(
        -1.95
    )


def test_a_loss_that_is_taken_against_the_sampler_gets_no_second_correction():
    assert algorithm().corrected_by(Truncated()).correction == Truncated()
    assert type(algorithm(loss=Cispo(against="sampler")).corrected_by(Truncated()).correction) is Uncorrected


@pytest.mark.parametrize("needs", [Need.REFERENCE, (Entropy,), ("entropy",)])
def test_needs_that_are_no_tuple_of_needs_are_refused(needs):
    with pytest.raises(ConfigError, match=r"Mine\.needs"):
        algorithm(loss=type("Mine", (PpoClip,), {"needs": needs})())


@pytest.mark.parametrize("slot", ["loss", "regularisers"])
@pytest.mark.parametrize("result", [lambda values: Term(values.mean()), lambda values: values])
def test_a_loss_has_to_give_a_term_with_a_value_for_each_token(slot, result):
    """A mean would be spread over the tokens, and so depend on the micro-batch."""

    class Mine(Loss):
        def __call__(self, tokens):
            return result(-tokens.logprobs)

    with pytest.raises(ConfigError, match=r"Mine has to return Term\(values\) with one value for each token"):
        algorithm(**{slot: Mine() if slot == "loss" else {"mine": Mine()}}).objective(stats([-1.0, -2.0]))
