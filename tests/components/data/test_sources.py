"""Shards, saved data sets, Arrow's objects, and what becomes of a row's prompt."""

import json
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from components.data.file import File
from components.data.fingerprint import data_fingerprint, fingerprint
from components.data.mixed import Mixed
from components.data.refused import without_refused
from components.data.tasks import MOST_CHARACTERS
from components.errors import ConfigError, DataError
from components.rewards.scoring.failures import refuse_tasks

CASES = Path(__file__).parent / "cases"


def rows(numbers):
    return [{"question": f"Twice {number}?", "answer": 2 * number} for number in numbers]


def tasks_of(path, **keys):
    return File(str(path), validation_size=0, test_size=0, **keys).load().train


def answers(tasks):
    return sorted(int(task.answer) for task in tasks)


def test_a_pattern_reads_its_shards_in_order(write, tmp_path):
    for shard in (1, 0):
        pq.write_table(pa.Table.from_pylist(rows([shard])), tmp_path / f"train-{shard}.parquet")
    write("test-0.parquet", "not meant")
    tasks = tasks_of(tmp_path / "train-*.parquet")
    assert [(task.origin, task.row.typed()["answer"]) for task in tasks] == [
        ("train-0.parquet, row 1", 0),
        ("train-1.parquet, row 1", 2),
    ]
    with pytest.raises(ConfigError, match="No file matches"):
        File(str(tmp_path / "*.jsonl"))


def test_a_name_with_brackets_is_that_file(write):
    write("sums 1.jsonl", rows([1]))
    assert answers(tasks_of(write("sums [1].jsonl", rows([2])))) == [4]


def test_a_saved_data_set_and_its_arrow_file_load(tmp_path):
    datasets.Dataset.from_list(rows(range(4))).save_to_disk(tmp_path / "saved", num_shards=2)
    for path in (tmp_path / "saved", tmp_path / "saved" / "*.arrow"):
        assert [task.row.typed() for task in tasks_of(path)] == rows(range(4))
    next((tmp_path / "saved").glob("*.arrow")).unlink()
    with pytest.raises(DataError, match="cannot be read as a saved data set"):
        tasks_of(tmp_path / "saved")


def test_a_saved_dictionary_brings_its_own_splits(tmp_path):
    parts = {"train": [0, 1], "dev": [2], "test": [3], "extra": [4]}
    saved = datasets.DatasetDict({name: datasets.Dataset.from_list(rows(own)) for name, own in parts.items()})
    saved.save_to_disk(tmp_path / "saved")
    splits = File(str(tmp_path / "saved")).load()
    assert [answers(tasks) for tasks in (splits.train, splits.validation, splits.test)] == [[0, 2], [4], [6]]
    assert splits.test[0].origin == "saved/test, row 1"
    splits = File(str(tmp_path / "saved"), validation_path=str(tmp_path / "saved" / "extra"), test_size=0).load()
    assert (answers(splits.validation), splits.test) == ([8], [])


@pytest.mark.parametrize("writer", ["pyarrow", "datasets"])
def test_objects_from_parquet_are_those_of_the_json_that_it_was_made_from(write, tmp_path, writer):
    def row(name, argument):
        tool = {"name": name, "parameters": {"type": "object", "properties": {argument: {"type": "string"}}}}
        call = {"type": "function", "function": {"name": name, "arguments": {argument: "7"}}}
        messages = [{"role": "user", "content": name}, {"role": "assistant", "content": None, "tool_calls": [call]}]
        return {"tools": [{"type": "function", "function": tool}], "messages": messages, "answer": {argument: 7}}

    made = [row("tide", "port"), row("fare", "line")]
    source = write("x.jsonl", made)
    if writer == "pyarrow":
        pq.write_table(pa.Table.from_pylist(made), tmp_path / "x.parquet")
    else:
        datasets.Dataset.from_json(source, cache_dir=str(tmp_path)).to_parquet(tmp_path / "x.parquet")
    for found, expected in zip(tasks_of(tmp_path / "x.parquet"), tasks_of(source), strict=True):
        assert (found.answer, found.tools, found.given) == (expected.answer, expected.tools, expected.given)
        assert "null" not in json.dumps([found.tools, found.given["response"].messages])


def test_an_instruction_is_followed_by_its_input(write):
    row = json.loads((CASES / "sft_alpaca.jsonl").read_text().splitlines()[0])
    assert tasks_of(CASES / "sft_alpaca.jsonl")[0].prompt == f"{row['instruction']}\n\n{row['input']}"
    made = [
        {"instruction": "Translate.", "input": "Good day", "output": "Guten Tag"},
        {"instruction": "Write a heading mark.", "input": "", "output": "Here: ####"},
    ]
    path = write("x.jsonl", made)
    for keys in ({}, {"prompt_column": "instruction"}):
        assert [(task.prompt, task.answer) for task in tasks_of(path, **keys)] == [
            ("Translate.\n\nGood day", "Guten Tag"),
            ("Write a heading mark.", "Here: ####"),
        ]
    assert tasks_of(path, input_column="none")[0].prompt == "Translate."
    path = write("x.jsonl", [{"question": "Who?", "passage": "Ann did it.", "answer": "Ann"}])
    assert tasks_of(path, input_column="passage")[0].prompt == "Who?\n\nAnn did it."


def test_the_sentence_after_each_prompt_changes_no_id_and_no_split_and_hides_no_overlap(write):
    chat = {"question": [{"role": "user", "content": "Twice 50?"}], "answer": 100}
    path = write("x.jsonl", [*rows(range(30)), chat])
    plain, asked = File(path).load(), File(path, instruction="Use a box.").load()
    for split in ("train", "validation", "test"):
        found, expected = getattr(asked, split), getattr(plain, split)
        assert [task.id for task in found] == [task.id for task in expected]
        assert [task.prompt_text for task in found] == [f"{task.prompt_text}\n\nUse a box." for task in expected]
    mix = Mixed({"asked": File(path, instruction="Use a box."), "all": File(path, validation_size=0, test_size=0)})
    assert len(mix.load().train) == 2 * len(plain.train)


@pytest.mark.parametrize(
    "row",
    [
        lambda text: {"prompt": text, "completion": "b"},
        lambda text: {"prompt": [{"role": "user", "content": text}], "completion": "b"},
        lambda text: {"prompt": "a", "response": text},
    ],
)
def test_text_that_no_model_could_read_is_refused_by_its_size(write, row):
    path = write("x.jsonl", [row("short"), row("a" * (MOST_CHARACTERS + 1))])
    with pytest.raises(DataError, match=r"x\.jsonl, line 2: the .* has 4,000,0\d\d characters"):
        tasks_of(path)
    assert len(tasks_of(path, bad_rows="skip")) == 1


def test_skipping_covers_the_rows_that_each_check_refuses(write):
    def check(tasks):
        for limit in (16, 12):
            refuse_tasks([(task, "too large") for task in tasks if int(task.answer) > limit], "It cannot count", "")

    path = write("x.jsonl", rows(range(10)))
    source = File(path, bad_rows="skip")
    splits = without_refused(source, source.load(), check)
    assert answers([*splits.train, *splits.validation, *splits.test]) == [0, 2, 4, 6, 8, 10, 12]
    assert "It cannot count in 1 row" in splits.notes[-2] and "x.jsonl, line 10: too large" in splits.notes[-2]
    with pytest.raises(DataError, match=r"(?s)line 10: too large.*data\.bad_rows=skip"):
        without_refused(File(path), File(path).load(), check)
    source = File(write("x.jsonl", rows(range(20, 30))), bad_rows="skip")
    with pytest.raises(DataError, match="It cannot count in 10 rows"):
        without_refused(source, source.load(), check)


def test_the_fingerprint_covers_what_the_first_version_did_not(write):
    def chat(reasoning):
        reply = {"role": "assistant", "content": "4", "reasoning_content": reasoning}
        return {"messages": [{"role": "user", "content": "Twice 2?"}, reply]}

    for one, other in [(chat("2+2"), chat("2*2")), ({"prompt": "Q", "answer": 4}, {"prompt": "Q", "answer": "4"})]:
        first, moved, second = (tasks_of(write(name, [row])) for name, row in [("a", one), ("b", one), ("a", other)])
        assert data_fingerprint(first) == data_fingerprint(moved) != data_fingerprint(second)
        assert data_fingerprint(second, like=fingerprint(first)) == fingerprint(first)


@pytest.mark.parametrize(
    ("ending", "answer"),
    [
        (r"The roots are $\boxed{2}$ and $\boxed{5}$.", "2, 5"),
        (r"So \(\boxed{\frac{1}{2}}\), \(\boxed{2}\), and \(\boxed{5}\).", r"\frac{1}{2}, 2, 5"),
        (r"So $x=\boxed{2}$ or $x = \boxed{5}$.", "2, 5"),
        (r"That is $\boxed{1/2}$ or $\boxed{0.5}$.", "0.5"),
        (r"First \boxed{2}, and adding 3 gives \boxed{5}.", "5"),
    ],
)
def test_a_solution_that_ends_in_a_list_of_boxes_has_them_all_as_its_answer(write, ending, answer):
    assert tasks_of(write("x.jsonl", [{"problem": "Q", "solution": ending}]))[0].answer == answer
