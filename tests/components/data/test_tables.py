import bz2
import csv
import gzip
import io
import lzma
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from components.data.tables import read_table
from components.errors import DataError

Write = Callable[[str, Any], str]

ROWS = [{"question": "Café, or tea?", "answer": "025"}, {"question": "Half of €1?", "answer": "1/2"}]
CSV = 'question,answer\n"Café, or tea?",025\nHalf of €1?,1/2\n'
FIRST, SECOND = '{"question": "Café, or tea?", "answer": "025"}', '{"question": "Half of €1?", "answer": "1/2"}'

SAME_ROWS = {
    "plain.csv": CSV,
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16.csv": CSV.encode("utf-16"),
    "utf16-unmarked.csv": CSV.encode("utf-16-be"),
    "utf32.csv": CSV.encode("utf-32"),
    "windows.csv": CSV.replace("\n", "\r\n").encode(),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": "question;answer\nCafé, or tea?;025\nHalf of €1?;1/2\n",
    "declared.csv": "sep=:\nquestion:answer\nCafé, or tea?:025\nHalf of €1?:1/2\n",
    "tabs.csv": "question\tanswer\nCafé, or tea?\t025\nHalf of €1?\t1/2",
    "padded.csv": 'question, answer\n"Café, or tea?", "025"\nHalf of €1?, 1/2\n',
    "title.csv": "Questions\nExported by,Ann\n\n" + CSV,
    "blanks.csv": ',,\n,question ,answer,\n,,\n,"Café, or tea?",025,\n\n,Half of €1?,1/2,\n,,,\n',
    "joined.csv": CSV.replace("Half", "question,answer\nHalf"),
    "fenced.csv": f"```csv\n{CSV}```\n",
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "packed.csv.bz2": bz2.compress(CSV.encode()),
    "packed.jsonl.xz": lzma.compress(f"{FIRST}\n{SECOND}".encode()),
    "lines.jsonl": f"\ufeff{FIRST}\r\n\r\n{SECOND}",
    "lines.json": f"{FIRST}\n{SECOND}\n",
    "lines.txt": f"{FIRST}\n{SECOND}\n",
    "fenced.json": f"```json\n[{FIRST},\n{SECOND},\n]\n```",
    "wrapped.json": f'{{"version": 2, "data": [{FIRST}, {SECOND}], "tags": ["a"]}}',
    "by-id.json": f'{{"a": {FIRST}, "b": {SECOND}}}',
    "columns.json": '{"question": ["Café, or tea?", "Half of €1?"], "answer": ["025", "1/2"]}',
    "pandas.json": '{"question": {"0": "Café, or tea?", "1": "Half of €1?"}, "answer": {"0": "025", "1": "1/2"}}',
    "split.json": '{"columns": ["question", "answer"], "data": [["Café, or tea?", "025"], ["Half of €1?", "1/2"]]}',
}


def read_rows(path):
    return read_table(path).rows


@pytest.mark.parametrize("name", SAME_ROWS)
def test_every_way_to_save_gives_the_same_rows(write: Write, name: str) -> None:
    assert [row.values for row in read_rows(write(name, SAME_ROWS[name]))] == ROWS


@pytest.mark.parametrize(
    ("name", "content", "places"),
    [
        ("x.csv", 'Title\n\nquestion,answer\n"two\nlines",1\n\nb,2\n', ["line 4", "line 7"]),
        ("x.jsonl", f"\n{FIRST}\n\n{SECOND}\n", ["line 2", "line 4"]),
        ("x.json", f'{{\n"data": [\n{FIRST},\n\n{SECOND}]}}', ["line 3", "line 5"]),
        ("x.json", f"[{FIRST}, {SECOND}]", ["line 1, item 1", "line 1, item 2"]),
    ],
)
def test_origin_is_the_line_where_the_row_begins(write: Write, name: str, content: str, places: list[str]) -> None:
    assert [row.origin for row in read_rows(write(name, content))] == [f"{name}, {place}" for place in places]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.csv", "question,answer\na,1\nOne, two?,3\n", "x.csv, line 3: there are 3 cells"),
        ("x.csv", "question,answer,\na,1,000\n", "line 2: there are 3 cells"),
        ("x.csv", 'question,answer\n"open,1\nb,2\n', "line 2: a quotation mark"),
        ("x.csv", "question,answer\n", "no rows"),
        ("x.csv", "", "no rows"),
        ("x.csv", "question,answer\nСколько будет,1\n".encode("cp1251"), "line 2: .*data.encoding"),
        ("x.csv", "question,answer\ncafé,1\n".encode() + b"caf\xe9,2\n", "line 3: this is not UTF-8"),
        ("x.jsonl", f'{FIRST}\n{{"question": "cut\n{SECOND}', "line 2: this is not valid JSON"),
        ("x.jsonl", r'{"question": "\sqrt{4}"}', "each backslash twice"),
        ("x.jsonl", "{'question': 'a'}", "json.dumps"),
        ("x.jsonl", f'{FIRST}\n"text"', "line 2: a row must be an object"),
        ("x.jsonl", '{"answer": 1, "answer": 2}', "'answer' has two values"),
        ("x.jsonl", '{"a":' * 100_000, "nested more than 64 levels"),
        ("x.json", f"[{FIRST},\n{SECOND}", "cut off"),
        ("x.json", f'{{"train": [{FIRST}], "test": [{SECOND}]}}', "several lists of rows: train, test"),
        ("x.csv.gz", gzip.compress(CSV.encode(), mtime=0)[:-9], "cannot be unpacked"),
        ("x.parquet", b"PAR1 and no more", "cannot be read as Parquet"),
        ("x.parquet", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("x.xlsx", b"PK\x03\x04 and no more", "cannot be read as an Excel workbook"),
        ("x.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "Save it as .xlsx"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_broken_file_is_refused_with_its_cause(write: Write, name: str, content: Any, message: str) -> None:
    with pytest.raises(DataError, match=message):
        read_rows(write(name, content))


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Café für 1 €"),
        ("cp1250", "Ile to pięć razy sześć?"),
        ("cp1254", "Beş kere altı kaç?"),
        ("cp1251", "Сколько"),
        ("big5", "五乘六是多少"),
        ("mac_roman", "Café à côté"),
    ],
)
def test_a_legacy_encoding_is_never_guessed_and_is_used_when_named(write: Write, encoding: str, text: str) -> None:
    path = write("x.csv", f"question\n{text}\n".encode(encoding))
    with pytest.raises(DataError, match=r"x\.csv, line 2: .*data\.encoding"):
        read_table(path)
    table = read_table(path, encoding=encoding)
    assert (table.rows[0].values, table.notes) == ({"question": text}, [])


@pytest.mark.parametrize("unicode", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_encoding_named_for_one_file_does_not_garble_a_unicode_file_beside_it(write: Write, unicode: str) -> None:
    assert [row.values for row in read_table(write("x.csv", CSV.encode(unicode)), encoding="cp1252").rows] == ROWS


def test_unquoted_tsv_keeps_its_quotation_marks(write: Write) -> None:
    rows = read_rows(write("x.tsv", 'question\tanswer\n"Hi" has how many letters?\t2\n'))
    assert rows[0].values["question"] == '"Hi" has how many letters?'


def test_a_familiar_word_in_a_cell_is_not_a_header(write: Write) -> None:
    rows = read_rows(write("x.csv", "Frage,Art\neins,Zahl\nzwei,text\n"))
    assert [row.values["Frage"] for row in rows] == ["eins", "zwei"]


def test_a_single_row_that_holds_lists_stays_one_row(write: Write) -> None:
    row = {"prompt": "Sort", "tests": [{"input": "2 1", "output": "1 2"}]}
    assert [found.values for found in read_rows(write("x.jsonl", [row]))] == [row]


CELL = st.text(st.sampled_from('ab1 ,;|\t\n"é\u2028'), min_size=1, max_size=8).filter(str.strip)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_cells_survive_a_csv(
    tmp_path_factory: pytest.TempPathFactory, cells: list[tuple[str, str]], separator: str
) -> None:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("question", "answer"), *cells])
    path: Path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_bytes(text.getvalue().encode())
    assert [tuple(row.values.values()) for row in read_rows(path)] == cells
