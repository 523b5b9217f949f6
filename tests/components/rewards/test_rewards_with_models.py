"""Rewards that ask or train other models, and those for agents that search."""

import math
from dataclasses import replace

import pytest

from components.judges.spec import RewardModelSpec
from components.rewards.adversarial_critic import AdversarialCritic
from components.rewards.exact import ExactReward
from components.rewards.format import FormatReward
from components.rewards.model_head import Cooper, HeadReward
from components.rewards.router import RouterReward
from components.rewards.search_agents import ReSeek, ToolStar, judgement_reward
from components.types import Exchange, Group, Score
from tests.plans import said, task
from tests.roles import ScriptedRole, WithRoles, text_of


def scored(reward, context, *responses):
    group = Group(
        task("q", "7"), [replace(said(text, task("q", "7")), seed=seed) for seed, text in enumerate(responses)]
    )
    reward.measure([group], context)
    for episode, score in zip(group.episodes, reward.score(group.episodes), strict=True):
        episode.score = score
    return group


def test_a_head_scores_once_it_has_read_the_whole_response():
    model = ScriptedRole(read=lambda episode: episode.sampled[0])
    assert scored(HeadReward(), WithRoles(roles={"reward_model": model}), "", "abc").rewards == [1, 4]


def test_cooper_pairs_the_first_accepted_response_with_a_rewrite_that_the_rule_rejects():
    rewrites = iter(["7", "The answer is 7", "8", "7", "7", "7"])
    model = ScriptedRole(read=lambda episode: math.log(3) * text_of(episode).endswith("Reference: 70"))
    context, reward = (
        WithRoles(roles={"reward_model": model, "assistant": ScriptedRole(lambda _: next(rewrites))}),
        Cooper(ExactReward()),
    )
    group = scored(reward, context, "0", "7.", "7")
    assert group.rewards == pytest.approx([0.75, 0.5, 0.5]) and [each.score.correct for each in group.episodes] == [
        0,
        1,
        1,
    ]
    (batch,) = reward.auxiliary_batches([group, scored(reward, context, "1")], [], context)
    assert [[(each.response, each.score.reward) for each in pair.episodes] for pair in batch.groups] == [
        [("7.", 1), ("8", 0)]
    ]
    assert not reward.auxiliary_batches([group], [], context)[0].groups


def test_only_the_check_that_the_critic_names_counts_for_both():
    claims = iter(["check 1", "2", "2.", "none"])
    context = WithRoles(roles={"critic": ScriptedRole(lambda _: next(claims))})
    reward = AdversarialCritic({"right": ExactReward(), "boxed": FormatReward()})
    group = scored(reward, context, "7")
    (batch,) = reward.auxiliary_batches([group], [group], context)
    assert (group.rewards, batch.groups[0].rewards) == ([0.5], [0, 1, 1, 0])


def test_a_validator_judges_claims_in_free_text():
    claims = iter(["a", "z", "?"])
    reward = AdversarialCritic(
        validator=lambda task, response, claim: None if claim == "?" else claim in response, claims=3
    )
    assert scored(reward, WithRoles(roles={"critic": ScriptedRole(lambda _: next(claims))}), "abc").rewards == [0.5]


def test_the_routers_reward():
    reward = RouterReward(ExactReward(), weight=0.5, window=41)
    assert reward.saving(9) == 0.5
    reward.load_state_dict({"recent": [99.0] + [2.0] * 20 + [10.0] * 20, "parts": {}})
    facts = [("7", {"cost": 16}), ("8", {"cost": 16}), ("7", {"cost": 16, "bad_format": 1})]
    episodes = [replace(said(text, task(answer="7")), outcome=Score(0.0, parts=own)) for text, own in facts]
    assert [each.reward for each in reward.score(episodes)] == [0.875, 0, -1]


def test_the_routers_reward_saves_its_window_beside_the_state_of_its_base():
    reward, resumed = (RouterReward(RouterReward(ExactReward())) for _ in range(2))
    reward.saving(4), reward.parts["base"].saving(9)
    resumed.load_state_dict(reward.state_dict())
    assert resumed.state_dict() == {"recent": [2.0], "parts": {"base": {"recent": [3.0], "parts": {}}}}


def played(answer, *turns, of="Oslo"):
    exchanges = [Exchange(0, 0, action, [{"content": seen}], calls=1) for action, seen in turns]
    return replace(said(answer, task(answer=of)), exchanges=[*exchanges, Exchange(0, 0, answer)])


def test_reseeks_table():
    cases = [(1, 0, 1), (1, 1, 0), (1, 0, 0), (0, 1, 1), (0, 0, 1)]
    assert [judgement_reward(*case) for case in cases] == [0.1, -0.025, -0.05, -0.05, 0.02]


def test_reseek_with_its_real_reranker():
    reward = ReSeek(RewardModelSpec("cross-encoder/ms-marco-MiniLM-L6-v2"))
    useless = ("<search>a</search>", "<information>Bread is baked in an oven.</information>")
    useful = ("<judge>No</judge><search>b</search>", "<information>Oslo is the capital of Norway.</information>")
    answers = [f"<judge>Yes</judge>{text}" for text in ("<answer>Oslo</answer>", "<answer>Rome</answer>", "Oslo")]
    found = reward.score([played(answer, useless, useful) for answer in answers])
    assert [each.reward for each in found] == pytest.approx([1.12, -0.005, 0])


@pytest.mark.parametrize(
    ("episode", "reward"),
    [
        (played(r"\boxed{New York}", ("<search>a</search>", ""), ("<python>1</python>", ""), of="York"), 2 / 3 + 0.1),
        (played(r"\boxed{Oslo}", ("<search>a</search>", "")), 1),
        (played(r"\boxed{Rome}", ("<search>a</search>", ""), ("<python>1</python>", "")), 0),
        (played(r"<python>1 \boxed{Oslo}"), -1),
        (played("Oslo"), -1),
    ],
)
def test_tool_star(episode, reward):
    assert ToolStar().score([episode])[0].reward == pytest.approx(reward)
