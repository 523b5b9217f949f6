"""The files and folders that the manual's commands name, made small."""

import csv
import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
import pyarrow.parquet
from PIL import Image

from tests.judges import save_scoring_model

_SUMS = [{"prompt": f"{n} + {n % 7}", "answer": str(n + n % 7)} for n in range(40)]
_PAIRS = [{"prompt": row["prompt"], "chosen": row["answer"], "rejected": "no idea"} for row in _SUMS]
_RESPONSES = [row | {"response": row["answer"]} for row in _SUMS]
_TABLES = {
    **dict.fromkeys(("problems.csv", "mine.csv"), _SUMS),
    **dict.fromkeys(("pairs.csv", "pairs.jsonl"), _PAIRS),
    **dict.fromkeys(("responses.csv", "responses.jsonl"), _RESPONSES),
    "train.parquet": _SUMS[:30],
    "dev.parquet": _SUMS[30:35],
    "test.parquet": _SUMS[35:],
    "quiz.xlsx": [{"Frage": row["prompt"], "Antwort": row["answer"]} for row in _SUMS],
    "chats.jsonl": [
        {"messages": [{"role": "user", "content": row["prompt"]}, {"role": "assistant", "content": row["answer"]}]}
        for row in _SUMS
    ],
    "charts.jsonl": [row | {"image": "chart.png"} for row in _SUMS],
    "passages.jsonl": [{"text": f"{row['prompt']} is {row['answer']}"} for row in _SUMS],
    "questions.jsonl": [
        {"question": f"Who is {n}?", "answer": f"SELECT name FROM pets WHERE age = {n}", "db_id": "pets"}
        for n in range(40)
    ],
    "HumanEval.jsonl.gz": [
        {"prompt": f"def f{n}():\n", "entry_point": f"f{n}", "test": f"def check(f):\n    assert f() == {n}"}
        for n in range(40)
    ],
}


def make_sample_files():
    """In the working folder."""
    for name, rows in _TABLES.items():
        _write(Path(name), rows)
    Image.new("RGB", (32, 32)).save("chart.png")
    Path("databases").mkdir()
    with closing(sqlite3.connect("databases/pets.sqlite")) as database:
        database.executescript("CREATE TABLE pets (name, age); INSERT INTO pets VALUES ('Rex', 3);")
    shutil.copy(Path(__file__).parent / "components" / "tools" / "mcp_example.py", "server.py")
    save_scoring_model("ForSequenceClassification", Path("SCORER"))


def _write(file, rows):
    if file.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file)
    elif file.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for cells in (rows[0].keys(), *(row.values() for row in rows)):
            book.active.append(list(cells))
        book.save(file)
    elif file.suffix == ".csv":
        with file.open("w", newline="") as out:
            csv.writer(out).writerows([rows[0].keys(), *(row.values() for row in rows)])
    else:
        lines = "".join(json.dumps(row) + "\n" for row in rows).encode()
        file.write_bytes(gzip.compress(lines) if file.suffix == ".gz" else lines)
