"""A table, and its formatting as text, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

from components.statistics.aggregates import Interval
from components.statistics.sampling import Estimate
from orchestrator.printable import printable
from orchestrator.reports.formatting import number


class PValue(float):
    """A number that is shown as a p-value."""


Cell = str | int | float | Interval | None

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    # A row that opened with a bare [ or * would be read as an argument of the line break before it.
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "–": "--"},
}
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?")


@dataclass(frozen=True)
class Table:
    name: str
    """The name of its files, without the suffix."""
    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def is_numeric(self, column: int) -> bool:
        return not any(isinstance(row[column], str) for row in self.rows)


def from_estimate(estimate: Estimate | None) -> Interval | None:
    return Interval(estimate["value"], estimate["low"], estimate["high"]) if estimate else None


def cell_parts(cell: Cell) -> tuple[str, str]:
    """Returns the value as text, and the text of its interval, which is empty if it has none."""
    if isinstance(cell, Interval):
        has_ends = cell.low is not None and cell.high is not None
        return number(cell.value), f"[{number(cell.low or 0)}, {number(cell.high or 0)}]" if has_ends else ""
    if isinstance(cell, float):
        return "< 0.001" if isinstance(cell, PValue) and cell < 0.001 else number(cell), ""
    return "–" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell, ""


def cell_text(cell: Cell) -> str:
    return " ".join(filter(None, cell_parts(cell)))


def as_csv(table: Table) -> str:
    """Formats the table as CSV, with numbers in full precision and three columns for an interval."""
    wide = [any(isinstance(row[column], Interval) for row in table.rows) for column in range(len(table.headers))]
    headers = [
        [name, f"{name} low", f"{name} high"] if three else [name]
        for name, three in zip(table.headers, wide, strict=True)
    ]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_escape_formula(name) for names in headers for name in names)
    for row in table.rows:
        cells = (cell if isinstance(cell, Interval) else [cell, None, None] for cell in row)
        writer.writerow(
            _escape_formula(part) for cell, names in zip(cells, headers, strict=True) for part in cell[: len(names)]
        )
    return text.getvalue()


def as_latex(table: Table) -> str:
    """Formats the table as a LaTeX `tabular` that uses the booktabs package."""
    columns = "".join("r" if table.is_numeric(column) else "l" for column in range(len(table.headers)))
    header, *rows = (
        " & ".join(_escaped(cell_text(cell)) for cell in row) + r" \\" for row in [table.headers, *table.rows]
    )
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _escape_formula(cell: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _escaped(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in printable(" ".join(text.split())))
