from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from components.data.fingerprint import fingerprint, task_id
from components.data.splitting import split_tasks
from components.errors import DataError
from components.types import Task


def task(prompt: Any, answer: str = "1", **rest: Any) -> Task:
    return Task(task_id(prompt, answer), prompt, answer, **rest)


def numbered(numbers: Iterable[int]) -> list[Task]:
    return [task(f"problem {number}", str(number), origin=f"line {number}") for number in numbers]


@pytest.mark.parametrize(
    ("count", "sizes"), [(1, (1, 0, 0)), (2, (1, 1, 0)), (3, (2, 1, 0)), (5, (4, 1, 0)), (10, (8, 1, 1))]
)
def test_tiny_data_still_trains_with_a_note(count: int, sizes: tuple[int, int, int]) -> None:
    splits = split_tasks(numbered(range(count)))
    assert (len(splits.train), len(splits.validation), len(splits.test)) == sizes
    assert "The data is small" in splits.notes[0]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.text("aAbB ", min_size=1, max_size=4), st.sampled_from("12")), min_size=1, max_size=60))
def test_splits_are_disjoint_and_lose_nothing(rows: list[tuple[str, str]]) -> None:
    splits = split_tasks([task(*row) for row in rows])
    parts = (splits.train, splits.validation, splits.test)
    prompts = [{tuple(found.prompt_text.lower().split()) for found in part} for part in parts]
    assert len(set().union(*prompts)) == sum(map(len, prompts))
    assert sorted((found.prompt, found.answer) for part in parts for found in part) == sorted(set(rows))
    assert splits.train


def test_held_out_tasks_depend_on_neither_the_order_of_rows_nor_the_other_size() -> None:
    tasks = numbered(range(1000))
    splits, backwards = split_tasks(tasks), split_tasks(tasks[::-1])
    assert (splits.validation, splits.test) == (backwards.validation, backwards.test)
    assert split_tasks(tasks, validation_size=7).test == splits.test


def test_the_start_of_a_given_split_is_a_fair_sample() -> None:
    first = split_tasks([], test=numbered(range(1000))).test[:100]
    assert 35 < sum(int(str(found.answer)) < 500 for found in first) < 65


def test_prompts_in_given_splits_are_dropped_from_train() -> None:
    chat = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "PROBLEM  1 "}]
    splits = split_tasks(numbered(range(4)), validation=numbered([1, 2]), test=[task(chat)])
    assert [[found.answer for found in part] for part in (splits.train, splits.validation)] == [["0", "3"], ["2"]]
    assert "test data were dropped from the training data: 1, at line 1." in splits.notes[1]


def test_repeats_are_dropped_and_rows_that_differ_elsewhere_get_their_own_ids() -> None:
    tasks = [task("a", columns={"chosen": "x"}), task("a", columns={"chosen": "y"})]
    splits = split_tasks([*tasks, replace(tasks[0], origin="line 3")], validation_size=0)
    assert len({found.id for found in splits.train}) == len(splits.train) == 2
    assert splits.notes == ["Rows that repeat an earlier one are trained once: 1, at line 3."]


def test_nothing_left_to_train_on_is_refused() -> None:
    with pytest.raises(DataError, match=r"data\.validation_size=5"):
        split_tasks(numbered(range(5)), validation_size=5)
    with pytest.raises(DataError, match="Every training prompt"):
        split_tasks(numbered(range(5)), test=numbered(range(5)))


def test_fingerprint_follows_content_and_order_but_not_place() -> None:
    one, two = numbered(range(2))
    assert fingerprint([replace(one, origin="moved"), two]) == fingerprint([one, two])
    changed = [replace(one, answer="9"), replace(one, solution="s"), replace(one, columns={"image": b"\x89"})]
    assert len({fingerprint(tasks) for tasks in ([one, two], [two, one], *([other, two] for other in changed))}) == 5
