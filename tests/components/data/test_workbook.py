import datetime
from pathlib import Path
from typing import Any

import openpyxl
import pytest

from components.data.file import File
from components.errors import DataError


def save(folder: Path, answer: Any, number_format: str = "General") -> str:
    book = openpyxl.Workbook()
    for cells in (["Quiz 3"], [], ["Question ", "ANSWER", "Added"], ["How much?", answer, datetime.date(2024, 1, 2)]):
        book.active.append(cells)
    book.active["B4"].number_format = number_format
    book.save(folder / "x.xlsx")
    return str(folder / "x.xlsx")


@pytest.mark.parametrize(
    ("value", "number_format", "answer"),
    [
        ("025", "@", "025"),
        (25, "000", "025"),
        (72.0, "General", "72"),
        (0, "General", "0"),
        (0.1 + 0.2, "General", "0.3"),
        (0.00001, "General", "0.00001"),
        (1.5, "0.00", "1.50"),
        (-3.14159, "0.00", "-3.14159"),
        (1200, '#,##0 "kg"', "1200"),
        (0.07, "0%", "7%"),
        (1 / 3, "# ?/?", "1/3"),
        (True, "General", "TRUE"),
    ],
)
def test_a_cell_reads_as_its_author_meant(tmp_path: Path, value: Any, number_format: str, answer: str) -> None:
    (task,) = File(save(tmp_path, value, number_format)).load().train
    assert (task.answer, task.origin, task.columns) == (answer, "x.xlsx, row 4", {"Added": "2024-01-02"})


@pytest.mark.parametrize(
    ("value", "number_format", "message"),
    [
        (datetime.date(2024, 1, 2), "d-mmm", "is a date or time .* 1/2"),
        (datetime.time(2, 3), "h:mm", "is a date or time"),
        ("=6*7", "General", "is a formula that was never calculated"),
        ("#DIV/0!", "General", "is Excel's error"),
        (2**64, "General", "has more digits"),
    ],
)
def test_a_cell_that_excel_changed_is_refused(tmp_path: Path, value: Any, number_format: str, message: str) -> None:
    with pytest.raises(DataError, match=f"x.xlsx, row 4: the answer {message}"):
        File(save(tmp_path, value, number_format)).load()


def test_the_sheet_with_tasks_is_found_and_two_need_a_choice(tmp_path: Path) -> None:
    path = str(tmp_path / "x.xlsx")
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])

    def add_sheet(title: str) -> None:
        sheet = book.create_sheet(title)
        sheet.append(["question", "answer"])
        sheet.append(["Which year?", title])
        book.save(path)

    add_sheet("2023")
    assert File(path).load().train[0].origin == "x.xlsx, sheet 2023, row 2"
    add_sheet("2024")
    with pytest.raises(DataError, match=r"2023, 2024\. Choose one: data\.sheet"):
        File(path).load()
    assert File(path, sheet=2024).load().train[0].answer == "2024"
