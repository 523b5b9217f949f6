"""The methods on hidden states, and the novelty terms, against values worked by hand and plain formulas."""

import math

import numpy as np
import pytest
import torch

from components.modifiers.effective_rank import EffectiveRank, RankDynamics, effective_rank
from components.modifiers.token_hidden_reward import INFLUENCE, Influence, TokenHiddenReward
from components.shapers.novelty import Novelty, References
from components.types import Group
from components.types.needs import HiddenStates, Old
from tests.episodes import group
from tests.plans import plan, said, task
from tests.roles import ScriptedRole, WithRoles


def test_effective_rank_counts_directions_after_centring():
    cross = torch.tensor([[1.0, 0], [-1, 0], [0, 1], [0, -1]])
    assert effective_rank(cross + 5) == pytest.approx(2)
    assert effective_rank(cross * torch.tensor([3, 1])) == pytest.approx(0.75**-0.75 * 0.25**-0.25)
    assert effective_rank(cross[:1]) == 0


def test_velocity_and_acceleration():
    # The first n unit vectors have the rank n - 1 once centred: 2, 4, 6, 8, whose deltas are 2, 3 and 4.
    hidden = HiddenStates(torch.eye(10), torch.zeros(10), [10], [True], None)
    assert RankDynamics(2)(hidden)[0].tolist() == pytest.approx([9, 3, 1])
    assert RankDynamics(5)(hidden)[0].tolist() == pytest.approx([9, 0, 0])


def test_the_bonus_follows_moving_averages_that_lag_by_a_step():
    modifier, made = EffectiveRank(stride=2, rate=0.5), group(1, 0)

    def bonus(*dynamics):
        for episode in made.episodes:
            episode.measured[Old(RankDynamics(2))] = np.array(dynamics)
        return np.concatenate(modifier.modify([made], [np.array([4.0]), np.array([-0.2])])) - [4, -0.2]

    assert bonus(4, 2, 2).tolist() == [0, 0]
    assert bonus(9, 9, 9) == pytest.approx([math.tanh(5), 0.1])  # The averages are still 0.
    # They are 2, 1 and 1 now, so the deviations are 1/2, -1/4 and 0.
    assert bonus(3, 0.75, 1) == pytest.approx([(math.tanh(0.5) - math.tanh(0.25)) / 2, 0.1])


@pytest.mark.parametrize("seed", range(3))
def test_influence_is_the_sum_over_all_pairs_of_tokens(seed):
    torch.manual_seed(seed)
    states, logits, sampled = torch.randn(6, 4), torch.randn(6, 5), torch.randint(5, (6,))
    found = Influence()(HiddenStates(states, sampled, [2, 1, 3], [True, False, True], logits.__getitem__))
    errors = torch.eye(5)[sampled] - logits.softmax(dim=1)
    pairs = (errors @ errors.T) * (states @ states.T)
    first, last = pairs[:, :2].mean(dim=1), pairs[:, 3:].mean(dim=1)
    torch.testing.assert_close(found[:, 0], first + last)
    torch.testing.assert_close(found[:, 1], torch.cat([last[:2], (first + last)[2:3], first[3:]]))


def test_tokens_below_the_threshold_are_dropped_and_the_rest_lean():
    made = group(1, 1, 0, length=2)
    for episode, own in zip(made.episodes, ([[3, 1], [0.5, 1]], [[-2, 1], [2, 1]], [[2, 0], [-2, 0]]), strict=True):
        episode.measured[INFLUENCE] = np.array(own)
    found = TokenHiddenReward(0.1).modify([made], [np.ones(2), np.ones(2), -np.ones(2)])
    assert np.array(found) == pytest.approx(np.array([[1.1, 0], [0.9, 1.1], [-0.9, -1.1]]))


def test_bleu_against_all_references():
    references = References()
    assert references.mean_bleu(["a"]) == 0
    references.add(["a b c d e", "c x a a a a a"])
    assert references.mean_bleu(["a", "b", "c", "d", "e"]) == pytest.approx(1)
    # 4 of 4 words, 3 of 3 bigrams, 1 of 2 trigrams, and then 0.1 of 1. The nearest reference has 5 words.
    orders = [1, 0.5 ** (1 / 3), 0.05 ** (1 / 4), 0.005 ** (1 / 5)]
    assert references.mean_bleu(["a", "b", "c", "x"]) == pytest.approx(math.exp(-1 / 4) * np.mean(orders))


def test_novelty_is_against_earlier_batches_only_and_survives_a_resume():
    vectors = {"one": [2.0, 0], "two": [0, 3.0], "six": [1.0, 0]}
    step = plan(sampler=WithRoles(roles={"policy": ScriptedRole(read=lambda episode: vectors[episode.response])}))

    def shaped(shaper, *texts):
        return shaper.shape([Group(task(), [said(text, reward=1.0) for text in texts])], step)

    first, second = Novelty(), Novelty()
    assert shaped(first, "one", "two") == [1, 1]
    second.load_state_dict(first.state_dict())
    bleu = np.mean([0.1 ** ((order - 1) / order) for order in (2, 3, 4, 5)])
    assert shaped(second, "six", "two") == pytest.approx([0.5, 0.5 - bleu])
