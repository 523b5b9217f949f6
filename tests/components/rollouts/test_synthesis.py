"""The strategies that make tasks, with scripted models and the real sandbox."""

import itertools
import math
import random
from dataclasses import replace

import numpy as np
import pytest

from components.data.generated.triplets import Triplets, triplet_task
from components.judges.spec import RewardModelSpec
from components.rewards.triplets import TripletReward
from components.rollouts.base import Admission
from components.rollouts.synthesis.absolute_zero import AbsoluteZero, learnability
from components.rollouts.synthesis.one_shot_cft import OneShotCft
from components.rollouts.synthesis.search_self_play import SearchSelfPlay
from components.rollouts.synthesis.spar import Spar
from components.rollouts.synthesis.sws import Sws, concept_chances, draw_concepts, is_weak
from components.types import Exchange
from tests.judges import save_scoring_model
from tests.plans import plan, said, score, task
from tests.roles import ScriptedRole, WithRoles, text_of
from tests.sandbox import needs_sandbox

DOUBLE = "def f(x):\n    return 2 * abs(x)"


def collecting(found, admission=Admission.ADDED):
    return lambda tasks: found.extend(tasks) or [admission] * len(tasks)


def proposal(body, given="3"):
    return f"```python\ndef f(x):\n    {body}\n```\n```input\n{given}\n```"


@needs_sandbox
@pytest.mark.parametrize(
    ("kind", "response", "reward"),
    [
        ("deduction", "```output\n6\n```", 1),
        ("deduction", "```output\n'6'\n```", -0.5),
        ("deduction", "```output\n2 * 3\n```", -1),
        ("abduction", "```input\n-3\n```", 1),
        ("abduction", "```input\n'a'\n```", -0.5),
        ("abduction", "```input\nprint(6) or exit()\n```", -1),
        ("induction", "```python\ndef f(x):\n    return abs(x + x)\n```", 1),
        ("induction", "```python\ndef f(x):\n    return {3: 6}[x]\n```", -0.5),
        ("induction", "I cannot.", -1),
    ],
)
def test_the_solvers_reward(kind, response, reward):
    of = triplet_task(kind, DOUBLE, *((["3", "-4"], ["6", "8"]) if kind == "induction" else (["3"], ["6"])))
    assert score(TripletReward(), response, of).reward == reward and "8" not in of.prompt


@needs_sandbox
def test_the_generated_triplets_are_true():
    tasks = Triplets(problems=12, validation_size=0, test_size=0).load().train
    assert [each.reward for each in TripletReward().score([said(each.solution, each) for each in tasks])] == [1] * 12


@needs_sandbox
def test_absolute_zero_pools_only_proposals_that_run_and_repeat_and_solves_those_first():
    assert list(map(learnability, (0, 0.25, 1))) == [-0.5, 0.75, -0.5]
    induction = "```input\n1\n2\n```"
    written = [proposal("return x + 1"), induction, proposal("return 1 / 0"), proposal("import random; return 1")]
    written += ["```input\n1\n1\n```", proposal("return open('/dev/urandom', 'rb').read(9)"), "nothing"]
    replies, solutions, added = iter(written), itertools.cycle("1000"), []
    sampler = WithRoles(
        lambda *_: next(solutions),
        lambda each: float(each.response),
        roles={"policy": ScriptedRole(lambda _: next(replies))},
    )
    method = AbsoluteZero(attempts=4, induction_inputs=2)
    method.start([triplet_task("deduction", DOUBLE, ["3"], ["6"])])
    found = method.roll_out(plan([task()], sampler, prompts=7, samples=1, propose=collecting(added)))
    assert [(each.category, each.columns["outputs"]) for each in added] == [
        ("abduction", ["4"]),
        ("induction", ["2", "4"]),
    ]
    assert [group.rewards[0] for group in found.auxiliary[0].groups] == [0.75, 0.75, -1, -1, -1, -1, -1]
    assert [group.episodes[0].role for group in found.groups[:3]] == ["solver_abduction", "solver_induction", "solver"]


QUESTION = "In which city does the friend of Ada the baker live?"


def searched(question, *queries):
    exchanges = [
        Exchange(0, 0, f"<search>{each}</search>", [{"content": f"about {each}"}], calls=1) for each in queries
    ]
    return replace(said(f"<answer>{question}</answer>", task(answer="Oslo")), exchanges=exchanges)


@pytest.mark.parametrize(
    ("proposed", "is_valid"),
    [
        (searched(QUESTION, "a b", "c"), True),
        (searched(QUESTION, "c"), False),
        (searched(QUESTION, "c", "d", "C?"), False),
        (searched("Where does Ada live?", "b", "c"), False),
        (searched(f"{QUESTION} Is it oslo?", "b", "c"), False),
        (searched(QUESTION * 30, "b", "c"), False),
    ],
)
def test_the_rules_for_a_proposed_question(proposed, is_valid):
    assert (SearchSelfPlay().question_of(proposed) is not None) == is_valid


def test_a_proposer_earns_what_the_solver_misses_and_a_recent_question_stands_in_for_an_invalid_one():
    written = iter([f"<answer>{QUESTION}</answer>", "Oslo", "no", "no", "no", f"<answer>{QUESTION} Really?</answer>"])
    reader = ScriptedRole(lambda prompt: "I do not know" if "Really" in prompt else "It is Oslo.")
    sampler, method = (
        WithRoles(lambda *_: next(written, "no"), roles={"reader": reader}),
        SearchSelfPlay(min_searches=0),
    )
    first, second = (method.roll_out(plan([task(answer="Oslo")], sampler)) for _ in range(2))
    assert (first.auxiliary[0].advantages, second.auxiliary[0].advantages) == ([0.75], [0])
    assert first.groups[0].task.prompt == second.groups[0].task.prompt == QUESTION
    method.adjust(plan(step=10))
    assert method.state_dict() == {"recent": []}


def test_weak_tasks():
    found = [is_weak(rates) for rates in ([0.5, 0.25], [0.25] * 3, [0.25, 0.5], [0.75, 0], [0])]
    assert found == [True, True, False, False, False]


def test_each_cosine_is_added_to_its_own_concept():
    vectors = {"a": np.array([1.0, 0]), "b": np.array([0.0, 1]), "c": np.array([0.6, 0.8])}
    # b has come with a once, and has the cosine 0. c has not, and has 0.6.
    chances = concept_chances(["a"], [["a", "b"], ["c"]], vectors, 0.2)
    assert chances == pytest.approx({"b": 1 / (1 + math.exp(-2)), "c": 1 / (1 + math.exp(2))})
    assert sorted(draw_concepts([["a", "b"], ["c"]], vectors, 0.2, random.Random(0))) == ["a", "b", "c"]


def test_sws_keeps_a_problem_that_judges_solver_and_policy_all_pass(tmp_path):
    problems, votes, tries = iter(["good", "vague", "disputed", "easy"]), itertools.count(), itertools.cycle("70")
    writer = ScriptedRole(lambda prompt: "1. sums\n- carrying" if prompt.startswith("List") else next(problems))
    first = ScriptedRole(read=lambda each: -9.0 * (each.response != ("bad" if "vague" in text_of(each) else "perfect")))
    second = ScriptedRole(read=lambda each: -9.0 * (each.response != "acceptable"))
    solver = ScriptedRole(lambda prompt: f"The answer is {next(votes) if prompt == 'disputed' else 7}.")
    roles = {"writer": writer, "judge": first, "second_judge": second, "solver": solver}
    sampler, added = WithRoles(lambda context, _: {"good": next(tries), "easy": "7"}.get(context, "0"), roles=roles), []
    method = Sws(RewardModelSpec(save_scoring_model("", tmp_path)), first_step=1, problems=4, votes=4)
    method.start([task()])
    for step in (1, 2):
        method.roll_out(plan([task()], sampler, step=step, propose=collecting(added)))
    assert [(each.prompt, each.answer) for each in added] == [("good", "7")]
    assert "sums" in writer.prompts[-1] and "carrying" in writer.prompts[-1]


def critic(approved, refine=None):
    """It approves of a response that is `approved`."""

    def read(episode):
        return -50.0 * ((episode.response == "Yes") != (f"A response:\n{approved}\n" in text_of(episode)))

    return ScriptedRole(lambda prompt: refine(prompt) if "Write the response again" in prompt else "Hm.", read)


def test_spar_refines_level_by_level_and_trains_both_models_on_the_result():
    def refine(prompt):
        return "x" * (prompt.partition("A response:\n")[2].partition("\n")[0].count("x") + 1)

    refiner = critic("xxx", refine)
    sampler = WithRoles(lambda *_: "x", roles={"refiner": refiner, "policy": ScriptedRole()})
    pairs, shown = Spar(votes=3).roll_out(plan([task()], sampler, samples=2)).auxiliary
    assert [[each.response for each in pair.episodes] for pair in pairs.groups] == [["xxx", "x"]]
    assert [group.episodes[0].response for group in shown.groups] == ["Hm.\n\nConclusion: wrong."] * 2 + ["xxx"]
    assert sum("Write the response again" in prompt for prompt in refiner.prompts) == 3 + 2 * 3
    assert not Spar(depth=1).roll_out(plan([task()], sampler)).auxiliary[0].groups


def test_one_shot_cft_keeps_the_critiques_that_agree_with_the_verifier():
    solutions, method = itertools.cycle("123"), OneShotCft(solutions=6, critiques=1)
    sampler = WithRoles(lambda *_: next(solutions), roles={"teacher": critic("2"), "policy": ScriptedRole()})
    found = method.roll_out(plan([task()], sampler, prompts=4, propose=method.add_tasks))
    ((episode,),) = (group.episodes for group in found.auxiliary[0].groups)
    assert "A response:\n3" in episode.task.prompt and episode.response.endswith("Conclusion: wrong.")
    assert found.replaced and not method.roll_out(plan([task()], sampler)).replaced
