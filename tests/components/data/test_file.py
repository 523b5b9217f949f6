import json
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from components.data.file import File
from components.data.responses import read_responses
from components.errors import ConfigError, DataError
from components.types import Task

Write = Callable[[str, Any], str]
CHAT = [{"role": "user", "content": "Q"}]
REPLY = [{"role": "assistant", "content": "So 4"}]


def tasks_of(path: str, **keys: Any) -> list[Task]:
    return list(File(path, validation_size=0, test_size=0, **keys).load().train)


@pytest.mark.parametrize(
    ("row", "prompt", "answer", "solution"),
    [
        ({"Question ": " ${x}  Q\n", "ANSWER": " 025 "}, " ${x}  Q\n", "025", None),
        ({"problem": "Q", "finalAnswer": 0, "solution": "S"}, "Q", "0", "S"),
        ({"question": "Q", "answer": "2+2=4\n#### 1,000\n"}, "Q", "1,000", "2+2=4\n#### 1,000"),
        ({"question": "Q", "answer": "#### Title\ntext"}, "Q", "#### Title\ntext", None),
        ({"problem": "Q", "solution": r"So \boxed{\frac{1}{2}}."}, "Q", r"\frac{1}{2}", r"So \boxed{\frac{1}{2}}."),
        ({"prompt": CHAT, "solution": "$4$"}, CHAT, "$4$", None),
        ({"prompt": CHAT, "question": "Q", "ground_truth": ["4"]}, CHAT, "4", None),
        ({"prompt": CHAT, "completion": REPLY, "label": True}, CHAT, None, "So 4"),
        ({"messages": CHAT + REPLY}, CHAT, None, "So 4"),
        ({"prompt": CHAT + REPLY}, CHAT + REPLY, None, None),
        ({"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]}, CHAT, None, "A"),
        ({"prompt": json.dumps(CHAT), "label": "4"}, CHAT, "4", None),
        ({"prompt": repr(CHAT), "target": "4"}, CHAT, "4", None),
        ({"Q": "Q", "A": "4"}, "Q", "4", None),
        ({"question": "Q", "A": "4", "B": "5"}, "Q", None, None),
    ],
)
def test_usual_layouts(write: Write, row: dict[str, Any], prompt: Any, answer: str, solution: str) -> None:
    (task,) = tasks_of(write("x.jsonl", [row]))
    assert (task.prompt, task.answer, task.solution) == (prompt, answer, solution)


def test_json_numbers_stay_as_written_in_answers_and_numbers_elsewhere(write: Write) -> None:
    (task,) = tasks_of(write("x.jsonl", '{"prompt": "Q", "answer": 1.50, "weight": 0.50}'))
    assert (task.answer, task.columns) == ("1.50", {"weight": 0.5})
    assert pickle.loads(pickle.dumps(task)) == task


def test_a_category_is_one_however_its_accents_are_stored(write: Write) -> None:
    tasks = tasks_of(write("x.csv", "question,category\na,caf\xe9\nb,cafe\u0301 \n"))
    assert [task.category for task in tasks] == ["caf\xe9", "caf\xe9"]


def test_verl_parquet_loads_as_it_is(tmp_path: Path) -> None:
    rest = {"ability": "math", "reward_model": {"style": "rule", "ground_truth": "72"}, "extra_info": {"answer": "7"}}
    path = str(tmp_path / "x.parquet")
    pq.write_table(pa.Table.from_pylist([{"data_source": "gsm8k", "prompt": CHAT, **rest}]), path)
    (task,) = tasks_of(path)
    assert task == Task(task.id, CHAT, "72", None, "gsm8k", rest, "x.parquet, row 1", given=task.given)
    assert tasks_of(path, answer_column="extra_info.answer")[0].answer == "7"


def test_parquet_floats_gain_no_digits(tmp_path: Path) -> None:
    path = str(tmp_path / "x.parquet")
    pq.write_table(pa.table({"prompt": list("abc"), "answer": pa.array([0.1, 72.0, 1e-7], pa.float32())}), path)
    assert [task.answer for task in tasks_of(path)] == ["0.1", "72", "0.0000001"]


def test_an_ambiguous_column_asks_for_its_key(write: Write) -> None:
    path = write("x.csv", "question,input,answer,answer\nAdd,1 1,2,two\n")
    with pytest.raises(DataError, match=r"'question' or 'input'.*data\.prompt_column=question"):
        tasks_of(path)
    with pytest.raises(DataError, match=r"'answer' or 'answer \(2\)'.*data\.answer_column"):
        tasks_of(path, prompt_column="input")
    (task,) = tasks_of(path, prompt_column="input", answer_column="answer (2)")
    assert (task.prompt, task.answer) == ("1 1", "two")


def test_unusual_columns_are_named_by_key(write: Write) -> None:
    path = write("x.csv", "Frage;Antwort\nWie viel?;3\n")
    with pytest.raises(DataError, match=r"'Frage', 'Antwort'.*data\.prompt_column"):
        tasks_of(path)
    with pytest.raises(DataError, match="Did you mean Frage"):
        tasks_of(path, prompt_column="Frag")
    assert "no answer column" in File(path, prompt_column="frage").load().notes[0]
    assert tasks_of(path, prompt_column="frage", answer_column="Antwort")[0].answer == "3"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"prompt": " ", "answer": "1"}, "the prompt .* is empty"),
        ({"prompt": "b"}, "the answer .* is empty"),
        ({"prompt": "b", "answer": float("nan")}, "the answer .* is empty"),
        ({"prompt": "b", "answer": "\frac{1}{2}"}, "each backslash twice"),
        ({"prompt": [{"content": "b"}], "answer": "1"}, "no role in message 1"),
        ({"prompt": "b\ud83d", "answer": "1"}, "half a character"),
    ],
)
def test_a_bad_row_is_named_or_skipped(write: Write, row: dict[str, Any], message: str) -> None:
    path = write("x.jsonl", [{"prompt": "a", "answer": "1"}, row])
    with pytest.raises(DataError, match=f"x.jsonl, line 2: .*{message}"):
        File(path).load()
    splits = File(path, bad_rows="skip").load()
    assert [task.prompt for task in splits.train] == ["a"]
    assert "skipped: 1. The first is x.jsonl, line 2" in splits.notes[0]


@pytest.mark.parametrize(
    ("answer", "doubt"),
    [
        ("2-Jan", "dates"),
        ("1.23E+15", "rounded"),
        ("1,5", "decimal comma"),
        ("1\xa0234,5", "decimal comma"),
        ("(0.25)", "negative"),
        ("7-", "negative"),
        ("(1,2)", None),
        ("1,500", None),
    ],
)
def test_a_doubtful_answer_is_kept_with_a_note(write: Write, answer: str, doubt: str | None) -> None:
    splits = File(write("x.csv", f"question;answer\nQ;{answer}\n"), literal=True, validation_size=0).load()
    assert splits.train[0].answer == answer
    assert [str(doubt) in note and "x.csv, line 2" in note for note in splits.notes] == ([True] if doubt else [])


def test_impossible_settings_are_refused_before_reading(write: Write, tmp_path: Path) -> None:
    path = write("Train.csv", "")
    cases: list[tuple[dict[str, Any], str]] = [
        ({}, "data.path=FILE"),
        ({"path": str(tmp_path / "trian.csv")}, "Did you mean .*Train.csv"),
        ({"path": str(tmp_path)}, "is a folder.*Train.csv"),
        ({"path": path, "test_path": str(tmp_path / "no/where")}, "data.test_path: .* does not exist"),
        ({"path": path, "test_path": path, "test_size": 3}, "data.test_size"),
        ({"path": path, "encoding": "klingon"}, "data.encoding"),
    ]
    for keys, message in cases:
        with pytest.raises(ConfigError, match=message):
            File(**keys)


def test_gsm8k_loads_as_it_is(gsm8k: Path) -> None:
    splits = File(str(gsm8k / "train.jsonl"), test_path=str(gsm8k / "test.jsonl")).load()
    assert (len(splits.train), len(splits.validation), len(splits.test), splits.notes) == (6973, 500, 1319, [])
    first = splits.train[0]
    assert (first.answer, first.origin) == ("72", "train.jsonl, line 1")
    assert str(first.solution).startswith("Natalia sold 48/2")
    assert all(str(task.answer).replace(",", "").lstrip("-").isdigit() for task in splits.train)


def test_responses_keep_their_order_repeats_and_blanks(write: Write) -> None:
    pairs = read_responses(write("x.csv", "Response,answer,id\n 7 ,so #### 7,a\n,025,b\n 7 ,so #### 7,a\n"))
    assert [(task.answer, response) for task, response in pairs] == [("7", " 7 "), ("025", ""), ("7", " 7 ")]
    assert (pairs[0][0].prompt, pairs[0][0].columns) == ("", {"id": "a"})


def test_responses_in_trl_and_verl_layouts(write: Write) -> None:
    row = {"prompt": CHAT, "completion": REPLY, "reward_model": {"ground_truth": "4"}}
    ((task, response),) = read_responses(write("x.jsonl", [row]))
    assert (task.prompt, task.answer, task.solution, response) == (CHAT, "4", None, "So 4")
    with pytest.raises(DataError, match="no response column"):
        read_responses(write("x.jsonl", [{"answer": "4"}]))
