import csv
import io

import pytest

from components.statistics.aggregates import Interval
from orchestrator.reports.tables import Cell, PValue, Table, as_csv, as_latex, cell_text


def parsed(table: Table) -> list[list[str]]:
    return list(csv.reader(io.StringIO(as_csv(table), newline="")))


def test_csv_keeps_digits_and_splits_intervals() -> None:
    table = Table("t", "", ["name", "mean"], [["a", Interval(-0.123456, -1, 2)], ["b,\n", None]])
    assert parsed(table) == [
        ["name", "mean", "mean low", "mean high"],
        ["a", "-0.123456", "-1", "2"],
        ["b,\n", "", "", ""],
    ]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "\r1"])
def test_a_formula_stays_text(text: str) -> None:
    assert parsed(Table("t", "", [text], [[text], ["-5"]])) == [[f"'{text}"], [f"'{text}"], ["-5"]]


def test_latex_escapes_special_characters() -> None:
    table = Table("t", "", ["a_b", "p"], [["[x] 5% & \\input{$y}\n", PValue(1e-5)]])
    assert as_latex(table).splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a\_b & p \\",
        r"\midrule",
        r"{[}x{]} 5\% \& \textbackslash{}input\{\$y\} & \textless{} 0.001 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_numbers_read_at_any_size() -> None:
    cells: list[Cell] = [0.12345, 3.2e-6, 12.34, 12345.6, 2.5e7, 1234, Interval(0.5, 0.25, 1), None]
    shown = ["0.123", "3.2e-06", "12.3", "12,346", "2.5e+07", "1,234", "0.500 [0.250, 1.000]", "–"]
    assert list(map(cell_text, cells)) == shown
