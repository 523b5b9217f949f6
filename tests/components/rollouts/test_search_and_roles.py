"""What the strategies with a search or a second model sample and train, with scripted models."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from components.advantages.deep_search import NODE_SCORES
from components.engines.guides import TopSetOf
from components.engines.native.guided import Rescored
from components.guidance.think_tuning import ThinkTuning
from components.losses.values import NEXT_STATE, TARGETS, TURN_FACTS
from components.rollouts.archer import Archer, transitions
from components.rollouts.deep_search import DeepSearch, Node
from components.rollouts.grace import align, step_pairs
from components.rollouts.group import GroupRollout
from components.rollouts.rlgf import Rlgf
from components.rollouts.step_q import ActionNode
from components.rollouts.sweet_rl import SweetRl
from components.rollouts.value_samples import lambda_returns
from components.search.stepwise import Grace, StepQ
from components.types import Author, Score, Source, StopReason
from tests.plans import TEXT, plan, said, task
from tests.roles import ScriptedRole, WithRoles, text_of


def trained(episode):
    return TEXT.decode([episode.tokens[place] for place in episode.sampled])


def test_the_top_set_is_the_smallest_above_its_mass():
    other = torch.tensor([[0.1, 0.5, 0.15, 0.25]]).log()
    assert TopSetOf("mask", 0.7, 1)(torch.ones(1, 4), [other]).isfinite().tolist() == [[False, True, False, True]]
    assert TopSetOf("mask", 0.7, 3)(torch.ones(1, 4), [other]).isfinite().tolist() == [[False, True, True, True]]


def test_vas_shifts_the_top_tokens_by_their_centred_values_and_leaves_the_rest():
    class Fixed:
        def start(self, prompts, images):
            return torch.tensor([[3.0, 0, 2]])

    decoder = Rescored(
        Fixed(), lambda texts: [{0: 1.0, 2: 5.0}[said[-1]] for _, said in texts], 2, 0.5, keeps_the_rest=True
    )
    assert decoder.start([(7,)]).tolist() == [[2, 0, 3]]


def test_lambda_returns():
    # 1; then 0.5 × 4 + 0.5 × 1; then 0.5 × 2 + 0.5 × 2.5
    assert lambda_returns(np.array([9.0, 2, 4]), 1.0, 0.5).tolist() == [2.25, 2.5, 1]


def test_ppo_plus_trains_only_what_follows_the_guides_beginning():
    sampler = WithRoles(lambda *_: "p1", samplers={"guide": WithRoles(lambda *_: "gggg")})
    (group,) = Rlgf(mix=0.8).roll_out(plan([task()], sampler, samples=200)).groups
    assert {each.response for each in group.episodes} == {"p1", "gp1", "ggp1", "gggp1"}
    assert all(trained(each) == "p1" and each.aided == (each.response != "p1") for each in group.episodes)
    assert sum(each.aided for each in group.episodes) == pytest.approx(160, abs=20)


def test_aggrevated_trains_the_policy_on_its_beginning_and_the_critic_on_the_guides_end():
    critic = ScriptedRole(read=lambda episode: [0.25, 0.5, 0.75][-episode.length :])
    sampler = WithRoles(lambda *_: "pp", roles={"guide_critic": critic}, samplers={"guide": WithRoles(lambda *_: "g1")})
    found = Rlgf("aggrevated", mix=1, lam=0.5).roll_out(plan([task(), task("u", answer="2")], sampler, samples=1))
    own, of_critic = found.auxiliary
    assert [trained(group.episodes[0]) for group in (*own.groups, *of_critic.groups)] == ["p", "p", "g1", "g1"]
    assert np.concatenate(own.advantages) == pytest.approx([0.5**0.5, -(0.5**0.5)], rel=1e-4)
    # Each TD error is 0.25 under a reward of 1: 0.5 + 0.25 + 0.125, and 0.75 + 0.25.
    assert of_critic.groups[0].episodes[0].measured[TARGETS].tolist() == [0.875, 1]
    assert not found.groups and not any(group.attempts for group in found.replaced)


def test_lols_and_d2lols_choose_between_the_two():
    assert [Rlgf("d2lols", switch_step=2).guide_begins(plan(step=step)) for step in (2, 3)] == [False, True]
    assert np.mean([Rlgf("lols").guide_begins(plan(seed=seed)) for seed in range(400)]) == pytest.approx(0.8, abs=0.06)


def dialogue():
    episode = said("a", reward=3.0)
    episode.append(TEXT.tokens("o"), Author.ENVIRONMENT)
    episode.append_turn(TEXT.tokens("bc"), [-1.0] * 2, 1.0, [0] * 2)
    episode.token_rewards = {1: 1.0}
    return episode


def test_archer_replays_turns_and_gives_fresh_actions_min_q_less_min_v():
    found = [
        (TEXT.decode(a.state[:]), TEXT.decode(a.action[:]), a.reward, bool(a.next_state))
        for a in transitions(dialogue())
    ]
    assert found == [("?", "a", 1, True), ("?ao", "bc", 2, False)]
    critic = ScriptedRole(read=lambda episode: [[9, 9, 2, 1]] + [[5, 4, 9, 9]] * (episode.length - 1))
    archer = Archer(critic_updates=2, policy_updates=1, turns=3, capacity=2)
    *of_critic, own = archer.roll_out(plan([task()], WithRoles(lambda *_: "x", roles={"critic": critic}))).auxiliary
    assert [(each.model, len(each.groups)) for each in of_critic] == [("critic", 3)] * 2 and own.advantages == [3] * 3
    assert all(each.measured[TURN_FACTS][0, 0] != NEXT_STATE for each in of_critic[0].groups[0].episodes)
    assert archer.step_metrics() == {"replay/turns": 2}


def test_sweet_rls_critic_sees_the_solution_and_the_policy_learns_its_ranking():
    replies, row = itertools.cycle("1234"), task("q", solution="secret")
    critic = ScriptedRole(read=lambda episode: -int(trained(episode)) if "secret" in text_of(episode) else math.nan)
    sampler = WithRoles(lambda *_: next(replies), roles={"critic": critic, "policy": ScriptedRole()})
    method = SweetRl(critic_steps=1, actions=4, pairs=2)
    (first,) = method.roll_out(plan([row], sampler)).auxiliary
    assert first.model == "critic" and [list(map(trained, pair.episodes)) for pair in first.groups] == [
        ["1", n] for n in "234"
    ]
    assert all("secret" in text_of(each) for pair in first.groups for each in pair.episodes)
    (second,) = method.roll_out(plan([row], sampler, step=2)).auxiliary
    chosen, rejected = ({text_of(pair.episodes[side]) for pair in second.groups} for side in (0, 1))
    assert (second.model, chosen, rejected) == ("policy", {"q1", "q2"}, {"q3", "q4"})


def test_think_tuning_appends_the_teachers_words_before_the_score():
    sampler = WithRoles(lambda *_: "0", roles={"teacher": ScriptedRole(lambda prompt: "No, 1")})
    found = ThinkTuning(share=0.5).roll_out(GroupRollout(), plan([task()], sampler, samples=40))
    taught = [each for each in found.groups[0].episodes if each.source == Source.GIVEN]
    assert 10 < len(taught) == len(found.replaced) < 30
    assert {(each.response, each.score.reward, each.length) for each in taught} == {("0\nNo, 1", 1, 8)}
    late = ThinkTuning(fades=True).roll_out(GroupRollout(), plan([task()], sampler, progress=0.34))
    assert not late.replaced


def test_deep_search_backs_up_by_depth_and_keeps_a_success_in_mind():
    inner = Node(None, root := Node(None), 1)
    Node(None, inner, 3).back_up(-1)
    assert (inner.q, root.q) == (-0.5, -0.25)
    Node(None, inner, 3).back_up(1)
    Node(None, inner, 3).back_up(-1)
    Node(None, inner, 19).back_up(1)
    assert (inner.q, root.q, inner.visits) == (pytest.approx(0.6), pytest.approx(0.35), 5)
    frontier = Node(said("ab", logprob=-2), inner, 16)
    assert DeepSearch(uncertainty=0.4).priority(frontier) == pytest.approx(0.4 * math.tanh(0.12) + 0.005 + 0.8)


def test_deep_search_keeps_a_correct_leaf_scores_its_nodes_and_caches_rare_successes():
    endings = itertools.cycle("0001")
    sampler = WithRoles(lambda context, episode: next(endings) if episode.length else "ab?")
    search = DeepSearch(node_tokens=2, width=4)
    (group,) = search.roll_out(plan([task()], sampler, samples=2)).groups
    assert [each.response for each in group.episodes] == ["ab1"] * 2
    assert group.episodes[0].measured[NODE_SCORES] == pytest.approx([math.tanh(2 / 3)] * 2 + [1])
    assert sum(each.generated for each in (*group.episodes, *sampler.discarded)) == 4 * 2 + 2 * 4
    (resumed := DeepSearch()).load_state_dict(search.state_dict())
    (again,) = resumed.roll_out(plan([task()], WithRoles(), samples=3)).groups
    assert [(each.source, each.generated) for each in again.episodes] == [(Source.BORROWED, 0)] * 2 + [
        (Source.SAMPLED, 1)
    ]
    assert again.attempts == [False]


def test_step_q_selects_by_uct_and_pairs_along_the_best_path():
    def child(parent, text, *outcomes):
        parent.children.append(node := ActionNode(said(text), parent))
        for outcome in outcomes:
            node.back_up(said("", reward=outcome))
        return node

    root = ActionNode(said(""))
    good, bad = child(root, "good"), child(root, "bad", 0)
    best = child(good, "best", 1, 1, 1)
    child(good, "worst", 0), child(best, "tied", 1), child(best, "too", 1)
    assert (good.value, bad.value, root.visits) == (pytest.approx(4 / 6), -1, 7)
    assert [[each.response for each in pair.episodes] for pair in root.pairs()] == [["good", "bad"], ["best", "worst"]]
    # 2/3 + √(2 ln 7 / 6) = 1.47 against -1 + √(2 ln 7) = 0.97, and then 1.85 against 0.89.
    assert root.selected().episode.response == "tied"
    assert child(root, "unvisited") is root.selected()


def test_graces_alignment_and_pairs():
    # The sample skips the first step, has one too many, and then goes wrong.
    steps, reference = ["so 5", "hello", "then 7", "end 9"], ["first 2", "thus 5", "next 8", "end 9"]
    cosines = np.zeros((4, 4))
    cosines[0, 1], cosines[2, 2], cosines[3, 3] = 0.8, 0.7, 1
    cost, alignment = align(cosines)
    assert (cost, alignment) == (pytest.approx(1.3), [(None, 0), (0, 1), (1, None), (2, 2), (3, 3)])
    expected = [(["first 2", "so 5"], "next 8", wrong) for wrong in ("hello", "then 7")]
    assert list(step_pairs(steps, reference, alignment)) == expected


def test_the_stepwise_decoders_scores():
    candidates = [
        replace(said("xa", logprob=math.log(0.5)), inherited=1),
        replace(said("xb", logprob=math.log(0.4)), inherited=1),
    ]
    judge = ScriptedRole(read=lambda episode: 20.0 if text_of(episode).endswith("b") else -20.0)
    (found,) = Grace().scores([candidates], WithRoles(roles={"discriminator": judge}))
    assert found == pytest.approx([0.45 + 0.1 / (1 + math.e**2), 0.36 + 0.1 / (1 + math.e**-2)])
    roles = {
        "q_model": ScriptedRole(read=lambda each: [-9, -1 - (each.response == "xb")]),
        "q_reference": ScriptedRole(read=lambda each: -3),
    }
    assert StepQ().scores([candidates], WithRoles(roles=roles))[0].tolist() == [2, 1]


def test_a_stepwise_search_keeps_the_best_step_and_counts_the_others():
    class Steps(WithRoles):
        def generate(self, episodes, decoding, budget=None):
            for episode, letter in zip(episodes, itertools.cycle("abc")):
                episode.append_turn(TEXT.tokens(letter), [-1.0], 1.0, [0])
                episode.response, episode.score = trained(episode), Score(None)
                episode.stop_reason = StopReason.STOP if episode.length == 3 else StopReason.ABORTED

    judge = ScriptedRole(read=lambda episode: float(text_of(episode) in ("tb", "tba", "tbac")))
    step = plan([task()], sampler := Steps(roles={"discriminator": judge}), samples=1)
    (found,) = Grace(candidates=3).generate(sampler.open(step.requests(1))[0].episodes, step.decoding, sampler)
    assert (found.response, sum(each.generated for each in sampler.discarded)) == ("bac", 6)
