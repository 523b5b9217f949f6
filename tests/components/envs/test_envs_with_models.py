"""Environments that ask other models."""

import pytest

from components.envs.base import Ask, Env, Step
from components.envs.critique import CritiqueGame
from components.envs.router import Router
from components.envs.simulated_user import SimulatedUser
from components.rewards.exact import ExactReward
from orchestrator.config.job import check
from tests.gradients import config_of, controller_for
from tests.plans import task
from tests.roles import answered


@pytest.mark.parametrize(
    ("revises", "critique", "revision", "reward"),
    [
        (False, "False", "", 1),
        (False, "True", "", -1),
        (True, "hm", "7", -1),
        (True, "False", "7", 1.2),
        (True, "False", "9", 0.2),
    ],
)
def test_a_critique_earns_by_its_verdict_and_the_revision(revises, critique, revision, reward):
    env = CritiqueGame(ExactReward(), revises)
    assert "A response:\n8" in answered(env.reset(task(answer="7"), 0), lambda ask: "8")
    assert answered(env.step(critique), lambda ask: revision if critique in str(ask.prompt) else "").reward == reward


def test_each_rule_of_a_consultation():
    def say(ask):
        if ask.role == "user":
            return "I do not know." if "colour" in ask.prompt else f"Yes: {'secret' in ask.prompt}"
        return "Yes." if "question: Again" in ask.prompt else "4" if "Reference: flu" in ask.prompt else "Grade 2 of 5"

    env, row = SimulatedUser(7, 7), task(answer="flu", profile="secret", advice="rest")
    assert "7 turns" in (prompt := env.reset(row, 0)) and "secret" not in prompt
    questions = ["Pain?", "Why? How?", "Again?", "Pain?", "What colour?", "More?"]
    steps = [answered(env.step(text), say) for text in ("no tags", *(f"<answer>{each}</answer>" for each in questions))]
    assert [each.reward for each in steps] == [-2, 1, -2, -2, -2, -1, -5]
    assert [each.done for each in steps] == [False] * 6 + [True] and "Yes: True" in steps[1].observation
    env.reset(row, 0)
    last = answered(env.step("<answer>Diagnosis: a cold Recommendation: tea</answer>"), say)
    assert (last.reward, last.done, last.correct) == (6, True, True)


def test_the_router_adds_up_prices_and_ends_at_a_bad_call():
    env = Router({"small": 0.5, "large": 2.0, "gone": None}, max_calls=2)
    assert "small (0.5), large (2)" in env.reset(task(), 0)[-1]["content"]
    calls = [f"<search>{name}: why?</search>" for name in ("Small", "large", "large")]
    steps = [answered(env.step(call), lambda ask: f"{ask.role[0]}{ask.prompt}") for call in calls]
    assert [(each.metrics["cost"], each.metrics["bad_format"]) for each in steps] == [(2.5, 0), (12.5, 0), (12.5, 1)]
    assert "<information>lwhy?</information>" in steps[1].observation
    env.reset(task(), 0)
    assert answered(env.step("<search>gone: why?</search>"), str).metrics["bad_format"]


class Echoing(Env):
    roles = ("other",)

    def reset(self, task, seed):
        self.turn = 0
        return f"<{(yield Ask('other', 'open', 5)).text}>"

    def step(self, action):
        self.turn += 1
        answer = yield Ask("other", f"turn {self.turn}", 5)
        return Step(f"<{answer.text}>", done=self.turn == 3)


@pytest.mark.parametrize("rollout", ["group", "partial_rollout"])
def test_an_environment_gets_the_other_models_own_words(other_llama, rollout):
    words = ["env=custom", f"env._target_={__name__}.Echoing", f"models.other.path={other_llama}", f"rollout={rollout}"]
    job = check(config_of(*words, "episode.max_turn_tokens=3", "episode.patience=null"))
    with controller_for(job) as controller:
        controller.runtime.sync_weights(0)
        groups = [group for _ in range(2) for group in controller.step().groups]
        other = controller.runtime.sampler.role("other")
        said = [f"<{each.response}>" for each in other.generate(["open", "turn 1", "turn 2"], range(3), 5, 0.0)]
    assert len(set(said)) == 3
    for episode in (episode for group in groups for episode in group.episodes):
        assert [episode.shown, *(each.observed for each in episode.exchanges[:2])] == said
        assert episode.score.judge_tokens > 0
