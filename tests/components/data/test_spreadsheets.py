"""Tables as spreadsheets and people save them are read as meant, or refused with the cell's place."""

import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from components.data.file import File
from components.data.responses import read_responses
from components.errors import DataError

CASES = Path(__file__).parent / "cases"


def tasks_of(path, **keys):
    return File(str(path), validation_size=0, test_size=0, **keys).load().train


def answers_of(path, **keys):
    return [task.answer for task in tasks_of(path, **keys)]


def table(answers, separator=";"):
    rows = [f'Task {number}{separator}"{answer}"\n' for number, answer in enumerate(answers)]
    return f"question{separator}answer\n{''.join(rows)}"


def workbook(folder, rows, merged=()):
    book = openpyxl.Workbook()
    for cells in rows:
        book.active.append(cells)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(folder / "x.xlsx")
    return folder / "x.xlsx"


def styled(text, **font):
    return TextBlock(InlineFont(**font), text)


def test_raised_digits_are_powers():
    assert [(task.prompt, task.answer) for task in tasks_of(CASES / "superscript.xlsx")] == [
        ("What is 2^3?", "8"),
        ("Simplify x*x", "x^2"),
        ("A thousand as a power of ten", "10^3"),
    ]


@pytest.mark.parametrize(
    ("runs", "text"),
    [
        (["2", styled("n", vertAlign="superscript", i=True), styled("+1", vertAlign="superscript")], "2^{n+1}"),
        (["10", styled("-3 ", vertAlign="superscript"), "m"], "10^{-3} m"),
        (["H", styled("2", vertAlign="subscript"), "O"], "H_{2}O"),
        (["The 2", styled("nd", vertAlign="superscript"), " ", styled("prime", b=True)], "The 2nd prime"),
    ],
)
def test_formatting_within_a_cell_is_written_out_where_it_has_meaning(tmp_path, runs, text):
    path = workbook(tmp_path, [["question", "answer"], [CellRichText(runs), 1]])
    assert tasks_of(path)[0].prompt == text


def test_text_that_is_struck_through_is_not_read_as_if_it_counted(tmp_path):
    path = workbook(tmp_path, [["question", "answer"], ["Q", CellRichText([styled("4", strike=True), "5"])]])
    with pytest.raises(DataError, match=r"x\.xlsx, row 2: the answer has text that is struck through"):
        tasks_of(path)


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    rows = [["Quiz"], ["question", "answer", "category"], ["a", 1, "sums"], ["b", 2], ["c", 3], ["d", 4], ["e", 5, "x"]]
    path = workbook(tmp_path, rows, ["A1:C1", "C3:C5"])
    assert [task.category for task in tasks_of(path)] == ["sums", "sums", "sums", None, "x"]


def test_a_header_or_a_row_that_is_two_rows_high_makes_no_extra_task(tmp_path):
    rows = [["question", "answer"], [None, None], ["a", 1], [None, None], ["b", 2]]
    assert answers_of(workbook(tmp_path, rows, ["A1:A2", "B1:B2", "A3:A4", "B3:B4"])) == ["1", "2"]


@pytest.mark.parametrize("last", ["1,Total,3", "TOTAL:,,3", ",Grand Total,", "Summe,,3.00 €", "Total: 2 rows,,"])
def test_a_row_of_totals_is_no_task(write, last):
    path = write("x.csv", f"id,question,answer\nA,a,1\nB,b,2\n{last.removeprefix('1')}\n")
    splits = File(path, validation_size=0).load()
    assert [task.prompt for task in splits.train] == ["a", "b"]
    assert "x.csv, line 4 is a row of totals" in splits.notes[0]


@pytest.mark.parametrize("units", [",-", "[text],[kg]", "---,---"])
def test_a_row_of_units_under_the_header_is_no_task(write, units):
    assert answers_of(write("x.csv", f"question,answer\n{units}\na,1\n")) == ["1"]


def test_a_workbooks_total_is_no_task_even_if_it_was_never_calculated(tmp_path):
    assert answers_of(workbook(tmp_path, [["question", "answer"], ["a", 1], ["Total", "=SUM(B2:B2)"]])) == ["1"]


def test_a_task_that_only_begins_like_a_total_stays(write):
    assert answers_of(write("x.csv", "question,answer\nsum,3\ntotal,insgesamt\nTotal of 1 and 2?,3\n")) == [
        "3",
        "insgesamt",
        "3",
    ]
    assert answers_of(write("x.csv", "question,answer\na,1\nTotal,5\n"), literal=True) == ["1", "5"]


@pytest.mark.parametrize(
    "answer", ["########", "#DIV/0!", "#N/A", "Err:502", "2-Jan", "Mar-15", "1.23457E+15", "(7)", "7.5-"]
)
def test_what_a_spreadsheet_displayed_in_place_of_the_answer_is_a_bad_row(write, answer):
    path = write("x.csv", table(["1", answer], ","))
    with pytest.raises(DataError, match=r"x\.csv, line 3: the answer is .*data\.literal=true"):
        tasks_of(path)
    assert answers_of(path, bad_rows="skip") == ["1"]
    assert answers_of(path, literal=True) == ["1", answer]


def test_dates_among_dates_are_meant_and_a_response_may_be_anything(write):
    assert answers_of(write("x.csv", table(["2-Jan", "3-Feb", "none"], ","))) == ["2-Jan", "3-Feb", "none"]
    path = write("x.csv", "answer;response\n1;########\n2;2,5\n")
    assert [response for _, response in read_responses(path)] == ["########", "2,5"]


def test_the_shifted_row_is_named():
    with pytest.raises(DataError, match=r"shifted\.csv, line 2: the answer may be '1,234'"):
        tasks_of(CASES / "shifted.csv")
    assert answers_of(CASES / "shifted.csv", bad_rows="skip") == ["2", "4"]


@pytest.mark.parametrize(
    "rows",
    [
        "Add 1, then 2?,3\nb,2\n",
        "What is 1,000+1?,1001\nb,2\n",
        "Capital?,Paris, France\nb,2\n",
        "Half of 7?,3,5\nb,2\nc,4,easy\n",
        "Big?,1,234,\nb,2,\n",
    ],
)
def test_other_cells_that_a_comma_has_split_are_named(write, rows):
    with pytest.raises(DataError, match=r"x\.csv, line 2: the \w+ may be .*split at its comma"):
        tasks_of(write("x.csv", f"question,answer,notes\n{rows}"))


@pytest.mark.parametrize(
    ("rows", "answers"),
    [
        ("a,1,234\nb,2,\n", ["1", "2"]),
        ("What is 100+23,123,easy\nb,2\n", ["123", "2"]),
        ("a,1,234\nb,2\nc,3,7\n", ["1", "2", "3"]),
    ],
)
def test_short_rows_alone_are_no_fault(write, rows, answers):
    assert answers_of(write("x.csv", f"question,answer,points\n{rows}")) == answers


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["3,50 €", "1.000", "2,5", "7", "x = 1,5"], ["3.50 €", "1000", "2.5", "7", "x = 1,5"]),
        (["-1.234,5", "12,5 %", "1\xa0000,25", "2,5 kg"], ["-1234.5", "12.5 %", "1000.25", "2.5 kg"]),
        (["-0,25", "1\xa0234"], ["-0.25", "1234"]),
        (["0.5", "1.000", "1,000"], ["0.5", "1.000", "1,000"]),
        (["1,2,3", "(1,2)", "1.2.2024"], ["1,2,3", "(1,2)", "1.2.2024"]),
    ],
)
def test_a_semicolon_files_own_numbers_decide_its_decimal_mark(write, written, read):
    assert answers_of(write("x.csv", table(written))) == read


@pytest.mark.parametrize(
    ("written", "separator", "with_commas"),
    [
        ("1.000", ";", "1000"),
        ("1,000", ";", "1.000"),
        ("2,5", ";", "2.5"),
        ("3,50 €", ",", "3.50 €"),
        ("2,5", ",", "2.5"),
    ],
)
def test_a_number_in_doubt_asks_for_the_mark(write, written, separator, with_commas):
    path = write("x.csv", table([written], separator))
    with pytest.raises(DataError, match=r"x\.csv, line 2: the answer is .*data\.decimal_mark=comma"):
        tasks_of(path)
    assert answers_of(path, decimal_mark="comma") == [with_commas]
    assert answers_of(path, decimal_mark="point") == [written]


def test_other_files_keep_their_lists_and_a_workbooks_numbers_their_point(write, tmp_path):
    assert answers_of(write("x.csv", table(["2,5", "1.000", "x+1", "(3)"], ","))) == ["2,5", "1.000", "x+1", "(3)"]
    assert answers_of(write("x.csv", table(["1,000", "1.000", "1 000"], ","))) == ["1,000", "1.000", "1 000"]
    path = workbook(tmp_path, [["question", "answer"], ["a", 1.125], ["b", "2,5"]])
    assert answers_of(path, decimal_mark="comma") == ["1.125", "2.5"]


def test_raised_text_among_the_shared_strings_where_excel_keeps_it(tmp_path):
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    raised = '<r><t>What is 2</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>10</t></r><r><t>?</t></r>'
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    declared = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
    with zipfile.ZipFile(CASES / "superscript.xlsx") as source, zipfile.ZipFile(tmp_path / "x.xlsx", "w") as book:
        for name in source.namelist():
            text = source.read(name).decode().replace("</Types>", declared)
            book.writestr(name, re.sub(r'<c r="A2".*?</c>', '<c r="A2" t="s"><v>0</v></c>', text))
        book.writestr("xl/sharedStrings.xml", f"<sst {main}><si>{raised}</si><si><t/></si></sst>")
    assert tasks_of(tmp_path / "x.xlsx")[0].prompt == "What is 2^{10}?"
