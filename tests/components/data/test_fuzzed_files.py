import bz2
import csv
import gzip
import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import strategies as st

from components.data.corpus import Corpus
from components.data.file import File
from components.data.fingerprint import fingerprint
from components.data.formats import packed, parquet
from components.data.responses import read_responses
from components.errors import ConfigError, DataError
from components.rollouts.offline import Demonstrations, Labelled, Pairs
from tests.fuzzing import flood, fuzz, fuzz_text, json_values, nested, no_hang, quick_and_long, words

COLUMNS = words("prompt answer solution messages chosen rejected margin label completion response tools text category")
FIELDS = words("role content from value user assistant gpt type text tool_calls function name arguments columns data")
DELIMITED = [
    *COLUMNS[:6],
    *',;|\t\n\r" ()1',
    "prompt,answer\n",
    "sep=",
    "####",
    "\\boxed{",
    "[{'role':",
    "\u0301\u0316",
]
JSON = ['{"prompt": "p", "answer": ', '{"prompt":', '"data":', *'{}[],:"\\\n #1', "e999", "NaN", "null", '"p"', "```"]
ROWS = [{"prompt": [{"role": "user", "content": "Sum?"}], "answer": 1.5}] * 2
USER, REPLY = {"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}


def load(path):
    return File(path, validation_size=0, test_size=0).load().train


def use(path):
    """In every way that a file is read. What loads has to be fit for a fingerprint and a tokenizer."""
    with suppress(DataError):
        read_responses(path)
    with suppress(DataError):
        Corpus(Path(path)).read()
    with suppress(DataError):
        tasks = load(path)
        fingerprint(tasks)
        for task in tasks:
            f"{task.prompt_text}{task.answer}{task.solution}".encode()
        for reader in (Demonstrations(), Pairs(), Labelled(less_value=True)):
            with suppress(DataError):
                reader.check(tasks)


def as_csv(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def as_parquet(table):
    pq.write_table(table, file := io.BytesIO(), compression="none")
    return file.getvalue()


def workbook_parts():
    book = openpyxl.Workbook()
    for cells in (["prompt", "answer"], ["Sum?", 1.5], ["Half?", "=1/2"]):
        book.active.append(cells)
    book.active["B2"].number_format = "0.00%"
    book.save(file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name != "docProps/core.xml"}  # It is dated.


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


DAMAGE = st.lists(
    st.tuples(st.integers(0, 9999), st.binary(min_size=1, max_size=2) | st.sampled_from([b"9", b"e999", b"-"])),
    min_size=1,
    max_size=3,
)


def damaged(content, changes):
    for place, new in changes:
        place %= len(content)
        content = content[:place] + new + content[place + len(new) :]
    return content


@quick_and_long
@pytest.mark.parametrize(("name", "pieces"), [("x.csv", DELIMITED), ("x.tsv", DELIMITED), ("x.jsonl", JSON)])
def test_any_text_loads_or_is_refused(write, name, pieces, scale):
    fuzz_text(lambda text: use(write(name, text)), pieces, 10 * scale)


@quick_and_long
def test_any_json_document_loads_or_is_refused(write, scale):
    fuzz(lambda value: use(write("x.json", json.dumps(value))), json_values(COLUMNS + FIELDS), 10 * scale)


@quick_and_long
@pytest.mark.parametrize("kind", ["parquet", "xlsx", "gzip", "utf-16"])
def test_any_damaged_file_loads_or_is_refused(write, kind, scale):
    text = as_csv(["prompt", "answer"], ["Café?", "1"])
    content = {
        "parquet": as_parquet(pa.Table.from_pylist(ROWS)),
        "xlsx": zipped(workbook_parts()),
        "gzip": gzip.compress(text.encode(), mtime=0),
        "utf-16": text.encode("utf-16"),
    }[kind]
    fuzz(lambda changes: use(write("x", damaged(content, changes))), DAMAGE, 5 * scale)


@quick_and_long
def test_any_damaged_part_of_a_workbook_loads_or_is_refused(write, scale):
    def check(case):
        name, changes = case
        use(write("x.xlsx", zipped(parts | {name: damaged(parts[name], changes)})))

    parts = workbook_parts()
    fuzz(check, st.tuples(st.sampled_from(sorted(parts)), DAMAGE), 5 * scale)


@quick_and_long
def test_any_conversation_or_pair_loads_or_is_refused(write, scale):
    def check(row):
        use(write("x.jsonl", [row, row]))
        use(write("x.csv", as_csv(row, map(ascii, row.values()))))

    value = json_values([*FIELDS, "\n\nHuman: a\n\nAssistant: b", "a b", "<image>"])
    call = st.fixed_dictionaries({"name": st.just("f"), "arguments": value}, optional={"id": value})
    message = st.sampled_from([USER, REPLY]) | st.fixed_dictionaries(
        {"role": st.sampled_from(["user", "assistant", "system", "tool"])},
        optional={"content": value, "tool_calls": st.lists(call, max_size=2) | value},
    )
    chat = st.lists(message, max_size=3).map(lambda middle: [USER, *middle]) | st.lists(message, max_size=2)
    required = st.fixed_dictionaries({"messages": chat}) | st.fixed_dictionaries(
        dict.fromkeys(("chosen", "rejected"), chat | value), optional={"prompt": chat | value}
    )
    extra = st.dictionaries(st.sampled_from(["margin", "label", "tools", "solution", "image"]), value, max_size=1)
    fuzz(check, st.builds(dict.__or__, required, extra), 20 * scale)


def with_row(number):
    parts, sheet = workbook_parts(), "xl/worksheets/sheet1.xml"
    return zipped(parts | {sheet: parts[sheet].replace(b'<row r="3"', b'<row r="%d"' % number)})


def with_date(days):
    return as_parquet(pa.table({"prompt": ["p"], "day": pa.array([days], pa.date32())}))


REFUSED = {
    "deep": (lambda: f'{{"prompt": "p", "answer": {nested(64)}}}', "line 1: it is nested more than 64 levels"),
    "deep cell": (lambda: as_csv(["prompt"], [f'[{{"role": "user", "content": {nested(99)}}}]']), "64 levels"),
    "set": (lambda: as_csv(["prompt"], ["[{'role': 'user', 'content': 'a', 'b': {1, 2}}]"]), "not valid JSON"),
    "wide": (lambda: "prompt" + ",x" * 1000 + "\np\n", "1,001 columns"),
    "many keys": (lambda: [{"prompt": "p", f"k{number}": 1} for number in range(1000)], "1,001 columns"),
    "long chat": (lambda: [{"messages": [USER, REPLY] * 1001}], "more than 2,000 messages"),
    "half a character": (lambda: [{"prompt": "p", "answer": "1", "solution": "\ud800"}], "half a character"),
    "half in a part": (lambda: [{"messages": [USER, REPLY | {"content": ["\ud800"]}]}], "half a character"),
    "no text": (lambda: [{"messages": [USER, REPLY | {"content": [{"type": "tool_use"}]}]}], "type 'tool_use'"),
    "huge margin": (lambda: [{"prompt": "p", "chosen": "a", "rejected": "b", "margin": 10**400}], "Write a number"),
    "far date": (lambda: with_date(2**31 - 1), "cannot be read as Parquet"),
    "far row": (lambda: with_row(10**12), "beyond Excel's"),
}


@pytest.mark.parametrize(
    "case", [pytest.param(name, marks=[pytest.mark.slow] * (name == "far row")) for name in REFUSED]
)
def test_what_is_past_a_limit_is_refused(write, case):
    make, message = REFUSED[case]
    with no_hang(), pytest.raises(DataError, match=message):
        load(write("x", make()))


def test_a_small_file_that_stands_for_too_much_is_refused(write, monkeypatch):
    monkeypatch.setattr(packed, "ALWAYS_UNPACKED", 1000)
    monkeypatch.setattr(parquet, "MOST_ROWS", 1)
    assert len(load(write("x", bz2.compress(b"prompt\np", compresslevel=1)))) == 1
    for content in (bz2.compress(b"prompt\n" + b"p" * 10**5), zipped({"blank": bytes(10**6)})):
        with pytest.raises(DataError, match="100 times its size"):
            load(write("x", content))
    with pytest.raises(DataError, match="more than 1 rows"):
        load(write("x", as_parquet(pa.Table.from_pylist(ROWS))))


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": flood("", "\u0301\u0316") * 3},
        {"prompt": "p", "answer": flood("", " ####", "\n1") * 5},
        {"prompt": "p", flood("", "()", "x"): 1},
        {"chosen": flood("", "a", " b"), "rejected": flood("", "a", " c")},
    ],
    ids=["accents", "hashes", "name", "shared opening"],
)
def test_a_flood_in_a_row_is_read_in_linear_time(write, row):
    with no_hang():
        assert len(load(write("x.jsonl", [row]))) == 1


def test_a_codec_that_gives_no_text_is_no_encoding(write):
    with pytest.raises(ConfigError, match=r"data\.encoding=base64 is unknown"):
        File(write("x.csv", "prompt\np"), encoding="base64")
