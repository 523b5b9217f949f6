import math
import re
from typing import Any

import pytest

from components.data.arithmetic import Arithmetic
from components.data.base import DataSource
from components.data.toy import Toy
from components.errors import ConfigError
from components.types import Task


def every_task(source: DataSource) -> list[Task]:
    splits = source.load()
    return [*splits.train, *splits.validation, *splits.test]


def operands(task: Task) -> list[int]:
    return [int(number) for number in re.findall(r"-?\d+", task.prompt_text)]


def test_arithmetic_lists_every_problem_once() -> None:
    tasks = every_task(Arithmetic())
    # 51 * 51 sums, and 51 * 52 / 2 differences that are not negative.
    assert len({task.id for task in tasks}) == len(tasks) == 2601 + 1326
    assert {task.prompt_text: task.answer for task in tasks}["What is 17 + 25?"] == "42"


def test_reordered_sums_share_a_split() -> None:
    splits = Arithmetic().load()
    assert min(len(splits.validation), len(splits.test)) >= 200
    for part in (splits.train, splits.validation, splits.test):
        sums = {tuple(operands(task)) for task in part if task.category == "add"}
        assert sums == {(b, a) for a, b in sums}


@pytest.mark.parametrize("largest", [4, 10**12])
def test_answers_are_right_for_every_operation(largest: int) -> None:
    operations: Any = ["add", "subtract", "multiply", "divide"]
    tasks = every_task(Arithmetic(operations, -4, largest, terms=3, negative_results=True, max_problems=150))
    assert len(tasks) == 600
    for task in tasks:
        (a, b, c), answer = operands(task), int(str(task.answer))
        right = {
            "add": answer == a + b + c,
            "subtract": answer == a - b - c,
            "multiply": answer == math.prod((a, b, c)),
            "divide": b * c != 0 and answer * b * c == a,
        }
        assert right[str(task.category)], task


def test_a_template_may_hold_other_braces() -> None:
    prompts = [task.prompt for task in every_task(Arithmetic(template=r"{expression} in \boxed{}"))]
    assert r"9 - 2 in \boxed{}" in prompts


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"operations": ["substract"]}, "Did you mean subtract"),
        ({"smallest": 60}, "above data.largest"),
        ({"template": "What?"}, "needs {expression}"),
        ({"largest": 9}, "at most 200 problems"),
        ({"smallest": 40, "terms": 3}, "No 'subtract' problem"),
    ],
)
def test_impossible_arithmetic_is_refused(keys: dict[str, Any], message: str) -> None:
    with pytest.raises(ConfigError, match=message):
        Arithmetic(**keys).load()


def test_toy_asks_for_the_last_digit() -> None:
    tasks = every_task(Toy())
    assert len({task.prompt_text for task in tasks}) == 4000
    assert all(re.fullmatch(rf"last digit of \d{{3}}{task.answer}", task.prompt_text) for task in tasks)
