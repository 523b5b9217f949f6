import math

import numpy as np
import pytest
import torch

from components.advantages.preference import Preference
from components.curricula.priority import Priority
from components.data.given import advantages_over_values
from components.losses.a_lol import ALol
from components.losses.distillation import POLICY_LOGPROBS, Distillation
from components.losses.imitation import Imitation
from components.losses.kto import Kto
from components.losses.nash_md import NashMd
from components.losses.oreo import Oreo
from components.losses.pairs import LENGTH
from components.losses.preference import Dpo, Hypo, Inpo, Ipo, Simpo, Xpo
from components.losses.reward_models import BradleyTerry, Gpm, Odin
from components.rollouts.offline import RewardAugmented
from components.shapers.dpo_tokens import DpoTokens
from components.types import Author, Episode, Group, Score, Source
from components.types.needs import OLD_LOGPROBS, Need, Of, Prepared
from tests.plans import TEXT, Scripted, outcomes, plan, said, task
from tests.tokens import assert_term, stats

GIVEN = Prepared("is given")


def sigmoid(value):
    return 1 / (1 + math.exp(-value))


def pair(advantages=(1, 1, 0), **measured):
    """The chosen has lp -1 and -2 where the reference has -4 in all, so h = 1. The other has -3 for -2, so h = -1."""
    known = {Need.REFERENCE_MEAN: [-2.0, -2.0, -2.0], LENGTH: [2.0, 2.0, 1.0], GIVEN: [0.0, 0.0, 1.0]}
    return stats([-1, -2, -3], [-1, -1, -1], advantages, [0, 0, 1], known, weights=[0.5, 0.5, 1])


def assert_total(loss, tokens, value, gradient, of=None):
    term = loss(tokens)
    total = (term.values * tokens.weights).sum()
    (found,) = torch.autograd.grad(total, tokens.logprobs if of is None else of, retain_graph=True)
    assert total.item() == pytest.approx(value, rel=1e-4, abs=1e-6)
    assert found.flatten().tolist() == pytest.approx(gradient, rel=1e-4, abs=1e-6)
    return {name: (values * tokens.weights).sum().item() for name, values in term.weighted.items()}


PULL = 0.5 * sigmoid(-1)
"""With beta 0.5 and D = 2: -dL/dD."""


@pytest.mark.parametrize(
    ("loss", "value", "gradient"),
    [
        (Dpo(0.5), -math.log(sigmoid(1)), [-PULL, -PULL, PULL]),
        # dL/dD = beta (sigmoid(1) - 0.75)
        (Dpo(0.5, 0.25), 0.75 * 0.313262 + 0.25 * 1.313262, [-0.009471, -0.009471, 0.009471]),
        # RPO: the chosen's mean -lp is 1.5
        (Dpo(0.5, nll=2), 0.313262 + 3, [-PULL - 1, -PULL - 1, PULL]),
        # D = 1/2 + 1
        (Dpo(2, per_token=True), -math.log(sigmoid(3)), [-sigmoid(-3), -sigmoid(-3), 2 * sigmoid(-3)]),
        # (2 - 5)²
        (Ipo(0.1, per_token=False), 9, [-6, -6, 6]),
        # (1.5 - 5)²
        (Ipo(0.1), 12.25, [-3.5, -3.5, 7]),
        # 2 (-1.5 + 3) - 1 = 2
        (Simpo(2, 1), -math.log(sigmoid(2)), [-sigmoid(-2), -sigmoid(-2), 2 * sigmoid(-2)]),
        # g is 0 for the policy, -2 for the reference and -1 for the old: (0 + 0.5 + 0.75 - 2)²
        (Inpo(0.25, 0.25), 0.5625, [-1.5, -1.5, 1.5]),
        # The rejected one is the reference's sample: 0.1 × -3 more
        (Xpo(0.5, 0.1), 0.313262 - 0.3, [-PULL, -PULL, PULL + 0.1]),
    ],
)
def test_pair_losses(loss, value, gradient):
    assert_total(loss, pair(), value, gradient)


def test_a_pair_is_ordered_by_its_advantages_and_a_tie_is_none():
    facts = assert_total(Dpo(0.5), pair((0, 0, 1)), 1.313262, [0.5 * sigmoid(1)] * 2 + [-0.5 * sigmoid(1)])
    assert facts == {
        "pair/share": 1,
        "pair/margin": -1,
        "pair/accuracy": 0,
        "pair/picks_longer": 1,
        "pair/shorter_wins": 1,
    }
    assert_total(Dpo(0.5), pair((1, 1, 1)), 0, [0, 0, 0])


def test_hypo_adds_the_fresh_samples_leave_one_out():
    # The pair has D = 2. The fresh ones have h = 1 and -2, so their weights are ±3: 0.1 × (3 × -1 - 3 × -4) / 2
    known = {Need.REFERENCE_MEAN: [-2.0] * 4, LENGTH: [1.0] * 4, GIVEN: [1.0, 1.0, 0.0, 0.0]}
    tokens = stats([-1, -3, -1, -4], None, [1, 0, 0.5, 0.5], [0, 1, 2, 3], known)
    assert_total(Hypo(0.5, 0.1), tokens, 0.313262 + 0.45, [-PULL, PULL, 0.15, -0.15])


def test_sft():
    assert_term(Imitation(), stats([-1, -2]), [1, 2], [-1, -1])


def test_kto():
    # h = 1 and -1, and k = 0.5: 2 (1 - sigmoid(0.25)) and 3 (1 - sigmoid(0.75))
    known = {Need.REFERENCE_MEAN: [-2.0, -2.0], Prepared("mismatched log-ratio"): [0.5, 0.5]}
    tokens = stats([-1, -3], episode=[0, 1], succeeded=[True, False], measured=known)
    slopes = [-2 * 0.5 * sigmoid(0.25) * sigmoid(-0.25), 3 * 0.5 * sigmoid(0.75) * sigmoid(-0.75)]
    assert_term(Kto(0.5, 2, 3), tokens, [2 * sigmoid(-0.25), 3 * sigmoid(-0.75)], slopes)


@pytest.mark.parametrize(("shift", "drift"), [(0.25, 0.5), (-0.25, 0)])
def test_ktos_drift_is_of_each_prompt_with_anothers_response(shift, drift):
    class Shifted(Scripted):
        def measure(self, episodes, needs):
            self.contexts += [TEXT.decode(each.tokens) for each in episodes]
            for each in episodes:
                each.measured |= {OLD_LOGPROBS: np.full(each.length, shift), Need.REFERENCE: np.zeros(each.length)}

    sampler = Shifted()
    groups = [Group(task(q), [Episode(task(q), score=Score(1.0))]) for q in "ab"]
    for group, response in zip(groups, ("1", "234"), strict=True):
        group.episodes[0].append(TEXT.encode([group.task])[0], Author.PROMPT)
        group.episodes[0].demonstrate(TEXT.tokens(response))
    Kto().prepare(groups, sampler)
    assert sampler.contexts == ["a234", "b1"]
    assert groups[0].episodes[0].measured[Prepared("mismatched log-ratio")].tolist() == [drift]


def test_a_lol_clips_its_weight_on_both_sides_and_ignores_what_is_below_the_value():
    known = {Need.REFERENCE_MEAN: [-2.0, -1.0, -1 - math.log(1.2), -1.0]}
    tokens = stats([-1, -3, -1, -1], None, [2, 2, 2, -1], [0, 1, 2, 3], known)
    assert_term(ALol(0.5), tokens, [3, 3, 2.4, 0], [-3, -1, -2.4, 0])


def test_a_lol_draws_rows_in_proportion_to_their_advantage():
    rows = [task(name, solution="x", reward=reward, value=1) for name, reward in (("a", 4), ("b", 2), ("c", 0))]
    assert advantages_over_values(rows) == {"a": [3], "b": [1], "c": [-1]}
    (curriculum := Priority()).start(rows, 0)
    drawn = [each.id for each in curriculum.draw(4000)]
    assert (drawn.count("a") / 4000, drawn.count("c")) == (pytest.approx(0.75, abs=0.02), 0)


def test_oreo():
    # h = 1, -2 and R = 1 with beta 0.5: d = 0.5 - 1 - 0.5 = -1, and 0.25 - 1 - 1 = -1.75. Each is counted twice.
    values = torch.tensor([[0.5], [0.25]], requires_grad=True)
    tokens = stats([-1, -4], measured={Need.REFERENCE: [-2.0, -2.0], Need.VALUES: values})
    assert_total(Oreo(0.5, 0), tokens, 2 * (1 + 3.0625), [-1, -1.75])
    assert_total(Oreo(0.5, 0), tokens, 2 * (1 + 3.0625), [-2, -3.5], of=values)
    own, reference = torch.tensor([[0.5, 0.5]] * 2).log(), torch.tensor([[0.2, 0.8]] * 2).log()
    tokens.measured.update({POLICY_LOGPROBS: own, Of(Need.REFERENCE, POLICY_LOGPROBS): reference})
    assert_total(Oreo(0.5, 3), tokens, 8.125 + 2 * 3 * 0.5 * math.log(0.25 / 0.16), [-1, -1.75])


def test_nash_md():
    # beta h - A = 0.1 × 1 - 0.3, and 0.1 × -1 - 0.3
    assert_term(NashMd(), stats([-1, -3], None, 0.3, measured={Need.REFERENCE: [-2.0, -2.0]}), [0.2, 1.2], [-0.2, -0.4])
    group = outcomes(task(), 2, 0, 1)
    group.episodes[2].source = Source.GIVEN
    assert [each[0] for each in Preference().estimate([group])[:2]] == pytest.approx([0.231059, -0.231059], abs=1e-6)
    group.episodes[0].score = Score(2, parts={"win_rate": 0.25})
    assert Preference().estimate([group])[0].tolist() == [-0.25]


@pytest.mark.parametrize(
    ("share", "value"),
    [
        (1, 0.5 * math.log(0.5 / 0.2) + 0.5 * math.log(0.5 / 0.8)),
        (0, 0.2 * math.log(0.2 / 0.5) + 0.8 * math.log(0.8 / 0.5)),
        # M = 0.35, 0.65: half of 0.054188 + 0.047155
        (0.5, 0.050672),
    ],
)
def test_distillation(share, value):
    known = {
        POLICY_LOGPROBS: torch.tensor([[0.5, 0.5]]).log(),
        Of(Need.TEACHER, POLICY_LOGPROBS): torch.tensor([[0.2, 0.8]]).log(),
    }
    assert Distillation(share)(stats([-1], measured=known)).values.item() == pytest.approx(value, abs=1e-6)


def scored(values, lengths=(1.0, 1.0), margin=0.0):
    """Each episode is the one token at which the head is read."""
    values, count = torch.tensor(values, requires_grad=True), len(values)
    known = {Need.VALUES: values, LENGTH: lengths, Prepared("margin"): [margin] * count}
    groups = [place // 2 for place in range(count)]
    return stats([0] * count, None, [1, 0] * (count // 2), range(count), known, group=groups), values


def test_bradley_terry():
    # u = 3 - 1 - 1, dL/du = sigmoid(1) - 0.75, and the centring is 0.1 × 4²
    tokens, values = scored([[3.0], [1.0]], margin=1.0)
    slope = sigmoid(1) - 0.75
    assert_total(BradleyTerry(0, 0.25, 0.1), tokens, 0.563262 + 1.6, [slope + 0.8, 0.8 - slope], of=values)


def test_odin():
    # With the lengths 1 to 4, Q = 1, 0, 0, 1 has ρ = 0, and N = 1 to 4 has ρ = 1. Their sum 2, 2, 3, 5 has 5 / √30.
    tokens, _ = scored([[1, 1, -0.3], [0, 2, -0.3], [0, 3, -0.3], [1, 4, -0.3]], [1.0, 2.0, 3.0, 4.0])
    ranking, penalty = math.log(2) - math.log(sigmoid(-2)), 2 * 5 / math.sqrt(30) + 10 * 0.3
    assert Odin(2, 10)(tokens).values.sum().item() == pytest.approx(ranking + 2 * penalty, rel=1e-5)


def test_gpm_is_antisymmetric():
    # The unit vectors are (0.6, 0.8) and (0, 1), so s = 0.6.
    for vectors, sign in (([[3.0, 4.0], [0.0, 2.0]], 1), ([[0.0, 2.0], [3.0, 4.0]], -1)):
        assert Gpm(1, 0.3)(scored(vectors)[0]).values.sum().item() == pytest.approx(-math.log(sigmoid(2 * sign)))


def test_rto_pays_each_token_its_clipped_log_ratio():
    class Known(Scripted):
        def measure(self, episodes, needs):
            episodes[0].measured |= {Need.TEACHER: np.array([-1, -1.8, -5]), Need.REFERENCE: np.full(3, -2.0)}

    episode = said("abc", reward=1.0)
    assert DpoTokens(0.1, 0.05).shape([Group(task(), [episode])], plan(sampler=Known())) == pytest.approx([1.02])
    assert list(episode.dense_rewards) == pytest.approx([0.05, 0.02, -0.05])


def test_reward_augmented_asks_for_each_score_and_swaps_the_pair_for_the_lower():
    row = task(chosen="good", rejected="bad", score_chosen=9.0, score_rejected=2.5)
    found = [
        [(asked.prompt[0]["content"], *rest) for asked, *rest in own] for own in RewardAugmented("{score}").replies(row)
    ]
    assert found == [[("9", "good", 1), ("9", "bad", 0)], [("2.5", "bad", 1), ("2.5", "good", 0)]]
