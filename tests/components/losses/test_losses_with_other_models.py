"""Values worked by hand, for the losses and advantages of methods with further models, and for DPPO and VESPO."""

import math

import numpy as np
import pytest
import torch

from components.advantages.deep_search import NODE_SCORES, NodeScores
from components.advantages.gdpo import Gdpo
from components.advantages.max_rl import MaxRl
from components.advantages.reinforce_pp import ReinforcePpByRole
from components.advantages.rloo import SignedRloo
from components.filters.one_of_each import OneOfEach
from components.losses.dppo import Dppo
from components.losses.goal_conditioned import DRAWS, GoalConditioned
from components.losses.imitation import AdvantageAwareShaping
from components.losses.oreal import SUCCESS_CHANCE, Oreal, OutcomeClassifier
from components.losses.pairs import LENGTH
from components.losses.preference import AutoregressiveReward, Orpo
from components.losses.self_distillation import Sdpo
from components.losses.values import (
    FRESH,
    NEXT_STATE,
    TAKEN,
    TARGET_VALUES,
    TARGETS,
    TURN_FACTS,
    PairHinge,
    TurnCritic,
    ValueRegression,
)
from components.losses.vespo import Vespo
from components.token_weights.top_entropy import TopEntropy
from components.types import Group, Score, StopReason
from components.types.needs import Need
from components.utils.hidden_statistics import States
from components.utils.vocabulary import Entropy
from tests.episodes import group
from tests.plans import said, task
from tests.roles import ScriptedRole, WithRoles
from tests.tokens import assert_term, stats

ln = math.log


def total(loss, tokens):
    return (loss(tokens).values * tokens.weights).sum().item()


def test_dppo_masks_by_the_change_in_probability_and_not_by_the_ratio():
    # A ratio of 10 from 0.01 passes. 0.6 to 0.8 is masked if A > 0 only, and 0.6 to 0.4 if A < 0 only.
    now, sampled, advantages = [0.1, 0.8, 0.8, 0.4, 0.4, 0.1], [0.01, 0.6, 0.6, 0.6, 0.6, 0.001], [1, 1, -1, -1, 1, 1]
    gradient = [-10, 0, 4 / 3, 0, -2 / 3, -20]
    tokens = stats(np.log(now), advantages=advantages, sampler=np.log(sampled))
    assert_term(Dppo(), tokens, np.multiply(gradient, np.log(now)), gradient)


def test_dppos_binary_kl():
    # From 0.5: to 0.6 it is 0.5 ln(0.25 / 0.24) = 0.0204, and to 0.7 it is 0.5 ln(0.25 / 0.21) = 0.0872.
    tokens = stats(np.log([0.6, 0.7, 0.3]), advantages=[1, 1, -1], sampler=ln(0.5))
    assert_term(Dppo("kl", 0.05, 0.05), tokens, [-1.2 * ln(0.6), 0, 0], [-1.2, 0, 0])


def test_vespo():
    # w = 2 × 1 with A > 0 gives 2² e^-3, and w = 1/2 with A < 0 gives e / 8.
    tokens = stats([-1 + ln(2), -1, -1 - ln(2)], -1, [1, 1, -1], [0, 0, 1])
    gradient = [-4 / math.e**3, -4 / math.e**3, math.e / 8]
    assert_term(Vespo(), tokens, np.multiply(gradient, tokens.logprobs.tolist()), gradient)


def test_orpo_and_genarm():
    tokens = stats(
        np.log([0.8, 0.8, 0.5]), None, [1, 1, 0], [0, 0, 1], {LENGTH: [2.0, 2.0, 1.0]}, weights=[0.5, 0.5, 1]
    )
    assert total(Orpo(0.1), tokens) == pytest.approx(-ln(0.8) - 0.1 * ln(4 / 5))  # The odds are 4 and 1.
    assert total(AutoregressiveReward(1.0), tokens) == pytest.approx(-ln(0.64 / (0.64 + 0.5)))


def test_top_entropy_keeps_its_share_of_the_tokens():
    assert TopEntropy(0.4)(stats([0] * 5, measured={Entropy(): [0.1, 3, 0.2, 2, 1]})).tolist() == [0, 1, 0, 1, 0]


def test_max_rl_divides_by_the_pass_rate():
    found = MaxRl().estimate([group(1, 0, 0, 0), group(0, 0), group(1, 1)])
    assert np.concatenate(found).tolist() == [3, -1, -1, -1, 0, 0, 0, 0]


def test_gdpo_tells_apart_what_a_sum_would_not():
    def scored(*parts):
        made = group(*map(sum, parts))
        for episode, (a, b) in zip(made.episodes, parts, strict=True):
            episode.score = Score(a + b, parts={"a": a, "b": b}, weights={"a": 1.0, "b": 1.0})
        return made

    # Each part that differs gives ±1/√2, so S = ±√2, ±1/√2 and 0, with a deviation of 1 over the six.
    found = Gdpo(1e-9).estimate([scored((9, 1), (0, 0)), scored((9, 0), (0, 0)), scored((0.2, 0.1), (0.2, 0.1))])
    assert np.concatenate(found) == pytest.approx([2**0.5, -(2**0.5), 0.5**0.5, -(0.5**0.5), 0, 0])
    assert not found[-1].any()


def test_each_role_is_whitened_by_itself():
    made = group(1, 0, 10, 30)
    for episode, role in zip(made.episodes, "aabb", strict=True):
        episode.role = role
    assert np.concatenate(ReinforcePpByRole().estimate([made])) == pytest.approx(np.array([1, -1, -1, 1]) / 2**0.5)


def test_oreals_advantage_is_of_the_whole_group_and_one_of_each_kind_is_trained():
    made = group(*[1] * 4, *[0] * 12)
    for seed, episode in enumerate(made.episodes):
        episode.seed = seed
    (kept,) = OneOfEach().keep([made, group(1, 1)], seed=0)
    trained = [
        own[0] for own, each in zip(SignedRloo().estimate([kept]), kept.episodes, strict=True) if not each.masked
    ]
    assert trained == pytest.approx([1.6, -8 / 15]) and not any(each.masked for each in made.episodes)


def test_oreal_weighs_tokens_by_the_running_chance_of_success():
    episode = said("ab", reward=1.0)
    model = ScriptedRole(read=lambda read: [ln(3), ln(3) - 2 * ln(9)])
    Oreal().prepare([Group(task(), [episode])], WithRoles(roles={"token_model": model}))
    assert episode.measured[SUCCESS_CHANCE] == pytest.approx([0.75, 0.25])
    # One token of a success and two of a failure: with weights of 1/3, each kind's mean has 3 and 3/2 as its factor.
    chances = {SUCCESS_CHANCE: [0.75, 0.75, 0.25]}
    tokens = stats([-1.0] * 3, None, [1.6, -0.5, -0.5], [0, 1, 1], chances, succeeded=[1, 0, 0], weights=1 / 3)
    assert_term(Oreal(), tokens, [2.4, 0, 0.1875], [-0.8, 0, 0.0625])


def test_a_shifted_episode_has_read_each_sampled_token():
    episode = said("ab")
    shifted = episode.shifted(0)
    assert [shifted.tokens[place - 1] for place in shifted.sampled] == [
        episode.tokens[place] for place in episode.sampled
    ]


def test_the_losses_of_a_head():
    values = {Need.VALUES: [[0.0], [2 * ln(3)], [ln(3)]], LENGTH: [2.0, 2.0, 1.0], TARGETS: [2.0, 2 * ln(3), 0.0]}
    tokens = stats([0] * 3, None, [1, 1, 0], [0, 0, 1], values, succeeded=[1, 1, 0], weights=[0.5, 0.5, 1])
    assert OutcomeClassifier()(tokens).values.tolist() == pytest.approx([-ln(0.75), -ln(0.75), -ln(0.25)])
    assert ValueRegression()(tokens).values.tolist() == pytest.approx([2, 0, ln(3) ** 2 / 2])
    assert total(PairHinge(), tokens) == pytest.approx(1 - (40 / 41) / 2 + 0.8)  # tanh(ln x) = (x² - 1) / (x² + 1)


def test_archers_critic():
    # Columns are Q1, Q2, V1, V2. 99 stands where nothing may be read. The second group's episode has ended.
    own = [[99, 99, 1, 2], [3, 4, 99, 99], [99] * 4, [99] * 4, [99] * 4, [1, 1, 0, 0], [99] * 4]
    target = [[99] * 4, [99] * 4, [99] * 4, [2, 5, 99, 99], [99, 99, 2, 4], [99] * 4, [0, 0, 99, 99]]
    parts = [TAKEN, TAKEN, FRESH, FRESH, NEXT_STATE, TAKEN, FRESH]
    known = {Need.VALUES: torch.tensor(own).float(), TARGET_VALUES: torch.tensor(target).float()}
    known[TURN_FACTS] = torch.tensor([[part, 1.0 if place < 5 else 3.0] for place, part in enumerate(parts)])
    tokens = stats([0] * 7, None, 0, [0, 0, 1, 1, 2, 3, 4], known, group=[0] * 5 + [1] * 2)
    # (3 - 1 - 1)² + (4 - 1 - 2)² + (1 - 2)² + (2 - 5)² = 12, and 2 (1 - 3)² = 8.
    assert TurnCritic(0.5)(tokens).values.tolist() == [12, 12, 0, 0, 0, 8, 0]


def test_think_tunings_loss():
    # d = 0.5 + 0.001; d < 0 cannot come with p >= 0.01; d > 1 gives p / 0.9999; an unlikely token with A < 0 has PPO's.
    tokens = stats(np.log([0.5, 0.9995, 0.005]), advantages=[8, 4, -1])
    values = [-8 * 0.5 / 0.501, -4 * 0.9999, 1]
    assert_term(AdvantageAwareShaping(), tokens, values, values)


def test_goal_conditioned():
    # The source is at right angles to the goal, so P = 1/2. The compared states are opposite, so N = sigmoid(-1).
    known = {States(): [[2.0, 0], [0, 1], [0, -3]], DRAWS: [[1.0, 0, 0], [0, 1, 1], [0, 0, 1]], LENGTH: [2.0, 2, 1]}
    tokens = stats(
        [0] * 3, None, [1, 1, 0], [0, 0, 1], known | {Need.VALUES: [[99], [ln(3)], [0]]}, weights=[0.5, 0.5, 1]
    )
    assert total(GoalConditioned(), tokens) == pytest.approx(-ln(0.75) + 0.5 * (ln(2) + ln(1 + 1 / math.e)))


def test_sdpo_shows_its_teacher_another_samples_success():
    made = Group(task("q"), [said("right", task("q"), 1.0), said("wrong", task("q"), 0.0, detail="too slow")])
    assert Sdpo().hint(made.episodes[0], made) is None
    assert "right" in (hint := Sdpo().hint(made.episodes[1], made)) and "too slow" not in hint
    assert "too slow" in Sdpo(feedback=True).hint(made.episodes[1], made)


def test_node_scores_are_measured_against_the_mean_final_score():
    made = group(1, 0, 1, 1, length=2)
    made.episodes[0].measured[NODE_SCORES] = np.array([0.25, 1])
    made.episodes[2].stop_reason = StopReason.LENGTH
    made.episodes[3].reshape(0.0, "overlong")
    # The final scores are 1, -1, -1 and 1 - 1, with the mean -1/4.
    assert np.array(NodeScores().estimate([made])).tolist() == [[0.5, 1.25], [-0.75] * 2, [-0.75] * 2, [0.25] * 2]
