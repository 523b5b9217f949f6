"""The start-up check stops a run whose reward cannot be trusted, and unscored episodes are counted."""

import json

import pytest

from components.errors import RunError
from components.rewards.exact import ExactReward
from components.rewards.format import FormatReward
from components.rewards.functions.custom import as_reward
from components.rewards.instructions import Instructions
from components.rewards.json_schema import JsonSchema
from components.rewards.mixed import Mixed
from components.rewards.scoring.failures import score_safely
from components.rewards.scoring.scorer import Scorer
from components.rewards.scoring.startup_check import earnings
from components.rewards.sum import SumReward
from components.rewards.verifiers import NoVerifier
from components.types import Failure
from tests.plans import TEXT, said, task
from tests.runs import train
from tests.sandbox import needs_sandbox


def fails_when_right(response, answer):
    return 1 / 0 if response.strip() == answer else 0.0


def only_numbers(completions, answer, **others):
    return [float(int(text) == int(right)) for text, right in zip(completions, answer, strict=True)]


def every_other(response, episode):
    return None if episode.seed % 4 == 0 else len(response)


class LogprobModel:
    text = TEXT

    def __init__(self, reward):
        self.scorer = Scorer(reward, NoVerifier())

    def score(self, groups):
        self.scorer.score([episode for group in groups for episode in group.episodes])


def earned(reward, *tasks):
    reward = as_reward(reward)
    return earnings(reward, LogprobModel(reward), tasks, 4, 16)


def test_an_exception_on_the_reference_stops_the_run_with_its_traceback(project, capsys):
    run = train(project / "run", "reward=custom", f"reward._target_={__name__}.fails_when_right", code=1)
    assert run.metrics() == []
    assert "return 1 / 0 if response.strip() == answer" in run.record()["reason"]
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("reward", "of", "message"),
    [
        (SumReward({"a": ExactReward(), "b": fails_when_right}, {"b": 0}), task(), "the reference .* b: ZeroDivision"),
        (lambda response: response.missing, task(answer=None), "every response .* AttributeError"),
        (lambda response, answer: 1e200 * (response == answer), task(), "overflows"),
    ],
)
def test_a_failure_anywhere_in_the_reward_stops_it(reward, of, message):
    with pytest.raises(RunError, match=message):
        earned(reward, of)


def test_a_function_of_a_batch_may_fail_on_the_tricks():
    found = earned(only_numbers, task("a", "1"), task("b", "2"))
    assert (found["the reference"], found["nothing"]) == (1, None)


def test_each_verifier_within_a_reward_has_to_tell_the_reference_from_nothing():
    good, bad = [task(f"good{number}", category="a") for number in range(20)], task("bad", "<think>1", category="b")
    exact = ExactReward()
    assert earned(SumReward({"exact": exact, "format": FormatReward()}), *good)["the reference"] == 1
    for reward, tasks in [
        (SumReward({"format": FormatReward(), "exact": exact}), [bad]),
        (Mixed({"a": exact, "b": exact}), [*good, bad]),
    ]:
        with pytest.raises(RunError, match="ExactReward cannot tell the reference of row bad from an empty response"):
            earned(reward, *tasks)


@needs_sandbox
def test_a_solution_that_fails_its_own_tests_stops_the_run(project):
    row = {"prompt": "Double.", "code": "def f(x): return 3 * x", "tests": ["assert f(1) == 2"]}
    (project / "code.jsonl").write_text(json.dumps(row))
    words = ("data=file", "data.path=code.jsonl", "data.validation_size=0", "data.test_size=0", "eval.every=0")
    run = train(project / "run", *words, "reward=code", "verifier=auto", "batch.prompts=1", code=1)
    assert "cannot tell the reference of code.jsonl, line 1" in run.record()["reason"]


@pytest.mark.parametrize("value", [1e200, -1e16, 10**400])
def test_a_reward_that_would_overflow_is_an_error(value):
    (score,) = score_safely(as_reward(lambda response: value), [said("1")])
    assert (score.reward, score.failure, "overflows" in score.detail) == (None, Failure.ERROR, True)


def test_unscored_episodes_are_counted_in_step_lines_and_the_summary(project, capsys):
    run = train(
        project / "run",
        "reward=custom",
        f"reward._target_={__name__}.every_other",
        "steps=2",
        "eval.every=0",
        "log.rollouts=16",
    )
    rewards = [json.loads(line)["reward"] for line in run.rollouts_file.read_text().splitlines()]
    counts = [line["score/unscored"] for line in run.metrics()[1:]]
    printed = capsys.readouterr().out
    assert sum(counts) == rewards.count(None) > 1
    assert f"{counts[0]} unscored" in printed
    assert f"{sum(counts)} episodes, left out of training" in printed


def test_an_answer_that_a_verifier_does_not_grade_is_not_its_reference():
    assert Instructions().reference(task("2+2?", "4", instructions={"includes": ["therefore"]})) is None
    assert Instructions().reference(task("2+2?", "4", instructions={"max_words": 3})) == "4"
    assert JsonSchema(match_answer=False).reference(task("Capital?", "Paris", schema={"type": "object"})) is None
