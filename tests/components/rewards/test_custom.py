"""Users' functions and objects as rewards, alone and in sums."""

import functools
from typing import Any

import pytest

from components.errors import ConfigError, DataError
from components.rewards.format import FormatReward
from components.rewards.functions.custom import as_reward
from components.rewards.math import MathReward
from components.rewards.sum import SumReward
from components.types import Episode, Failure, Score, Stateful, Task

TASK = Task("t", "Add 3 and 4.", "7", columns={"level": 2, "topic": "sums"}, origin="sums.csv, line 2")
EPISODE = Episode(TASK, response=r"\boxed{7}")


class Counter:
    def __init__(self) -> None:
        self.calls = 0

    def __call__(self, response: str) -> int:
        self.calls += 1
        return self.calls

    def state_dict(self) -> dict[str, Any]:
        return {"calls": self.calls}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.calls = state["calls"]


def broken(response: str) -> float:
    return 1 / 0


def score(scorer: object) -> Score:
    return as_reward(scorer).score([EPISODE])[0]


def test_a_function_gets_the_arguments_that_it_names() -> None:
    assert score(lambda level, answer, response, bonus=0.5: level * (answer in response) + bonus).reward == 2.5


def test_keyword_arguments_get_everything_but_never_replace_a_setting() -> None:
    seen: dict[str, Any] = {}
    score(functools.partial(lambda **everything: seen.update(everything), level=9))
    standard = {"prompt": TASK.prompt, "response": EPISODE.response, "answer": "7", "task": TASK, "episode": EPISODE}
    assert seen == standard | {"level": 9, "topic": "sums"}


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        (True, Score(1.0)),
        (-2, Score(-2.0)),
        (None, Score(None)),
        ({"reward": 0.5, "style": True}, Score(0.5, parts={"style": 1.0})),
        (Score(0.2, correct=True), Score(0.2, correct=True)),
    ],
)
def test_what_a_function_may_return(returned: object, expected: Score) -> None:
    assert score(lambda response: returned) == expected


@pytest.mark.parametrize(
    "returned", [float("nan"), float("inf"), "1", [1.0], {"score": 1}, {"reward": 1, "x": float("nan")}]
)
def test_anything_else_is_not_scored(returned: object) -> None:
    result = score(lambda response: returned)
    assert (result.reward, result.failure) == (None, Failure.ERROR)
    assert "<lambda>" in result.detail


def test_an_exception_is_not_scored_and_is_located() -> None:
    detail = f"ZeroDivisionError: division by zero ({__file__}, line {broken.__code__.co_firstlineno + 1})"
    found = score(broken)
    assert (found.reward, found.failure) == (None, Failure.ERROR)
    assert found.detail.startswith(f"{detail}\nTraceback") and "return 1 / 0" in found.detail


@pytest.mark.parametrize(
    "scorer", [3, Counter, lambda text: 1, lambda response, /: 1, functools.partial(broken, scale=2)]
)
def test_a_wrong_signature_is_refused_at_once(scorer: object) -> None:
    with pytest.raises(ConfigError):
        as_reward(scorer)


def test_a_missing_column_is_found_by_the_check() -> None:
    with pytest.raises(DataError, match=r"(?s)sums\.csv, line 2: no column 'levle'.*Did you mean level\?"):
        as_reward(lambda response, levle: 1).check([TASK])


@pytest.mark.parametrize("wrap", [as_reward, lambda part: SumReward({"inner": SumReward({"count": part})})])
def test_state_passes_through_a_wrapper_only_where_there_is_some(wrap: Any) -> None:
    first, resumed = wrap(Counter()), wrap(Counter())
    first.score([EPISODE, EPISODE])
    assert isinstance(first, Stateful)
    resumed.load_state_dict(first.state_dict())
    assert resumed.score([EPISODE])[0].reward == 3
    assert not isinstance(wrap(broken), Stateful)


def test_a_sum_weights_its_parts_and_logs_them_unweighted() -> None:
    parts = {"format": FormatReward(), "math": MathReward(), "own": lambda response: {"reward": 4, "x": 3}, "off": None}
    # 0.25 * 1 + 1 * 1 - 0.5 * 4
    assert score(SumReward(parts, {"format": 0.25, "own": -0.5})) == Score(
        -0.75,
        correct=True,
        final_answer="7",
        parts={"format": 1, "math": 1, "own": 4, "own/x": 3},
        success=True,
        weights={"format": 0.25, "math": 1, "own": -0.5},
    )


@pytest.mark.parametrize(("weight", "expected"), [(0.1, None), (0.0, 1.0)])
def test_a_failed_part_leaves_the_sum_unscored_unless_it_is_only_logged(weight: float, expected: float | None) -> None:
    result = score(SumReward({"math": MathReward(), "own": broken}, {"own": weight}))
    assert (result.reward, result.correct, result.failure) == (expected, True, Failure.ERROR)
    assert result.detail.startswith("own: ZeroDivisionError")


@pytest.mark.parametrize(
    ("weights", "message"), [({"formt": 1}, "Did you mean format"), ({"format": 0}, "always be 0")]
)
def test_meaningless_weights_are_refused(weights: dict[str, float], message: str) -> None:
    with pytest.raises(ConfigError, match=message):
        SumReward({"format": FormatReward()}, weights)


def test_a_spreadsheets_column_reaches_an_argument_without_its_spaces():
    def level(response, difficulty_level):
        return difficulty_level

    reward, row = as_reward(level), Task("1", "Q", columns={"Difficulty level": 3})
    reward.check([row])
    assert reward.score([Episode(row)])[0].reward == 3


def test_an_optional_part_of_a_sum_adds_nothing_where_it_does_not_apply():
    def only_long(response):
        return {"a": None, "bb": 2.0}[response]

    parts = {"length": lambda response: len(response), "long": only_long}
    episodes = [Episode(Task("1", "Q"), response=response) for response in ("a", "bb", "breaks")]
    assert [score.reward for score in SumReward(parts, optional=["long"]).score(episodes)] == [1, 2 + 2, None]
    strict = SumReward(parts).score(episodes)[0]
    assert strict.reward is None and "long returned None" in strict.detail
    assert SumReward({"long": only_long}, optional=["long"]).score(episodes)[0].reward is None
