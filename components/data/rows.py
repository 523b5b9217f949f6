"""What the file readers return."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from components.data.typed_rows import TypedRows
from components.errors import DataError

MOST_COLUMNS = 1000


@dataclass(slots=True)
class Row:
    values: dict[str, Any]
    origin: str
    """Where the row was read, such as `train.csv, line 7`."""
    table: TypedRows | None = field(default=None, compare=False, repr=False)
    index: int = field(default=0, compare=False, repr=False)
    """Its place in `table`."""

    def typed(self) -> dict[str, Any]:
        return self.table.row(self.index) if self.table else copy.deepcopy(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        """A task that is copied or sent to another process takes its own row along, and not the whole table."""
        return _lone_row, (self.values, self.origin, self.typed())


def _lone_row(values: dict[str, Any], origin: str, typed: dict[str, Any]) -> Row:
    return Row(values, origin, TypedRows(origin, [values], lambda: [typed]))


@dataclass
class Table:
    name: str
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    pads_fields: bool = False
    """Whether each object has, as None, the fields that only other rows' objects have. Arrow stores them so."""
    has_cells: bool = False
    """Whether every value is the text of a cell, as in a CSV file or a workbook."""
    dataset: Callable[[], Any] | None = None
    """Gives the same rows as a `datasets.Dataset`, where the format has types of its own."""


def check_width(columns: int, name: str) -> None:
    if columns > MOST_COLUMNS:
        raise DataError(
            f"{name} has {columns:,} columns, and at most {MOST_COLUMNS:,} are read. "
            "Check that each row has a line of its own, and drop the columns that you do not need."
        )


class WrittenFloat(float):
    """A JSON number that remembers its spelling, since the answer `1.50` is not the answer `1.5`."""

    text: str


class DoubtfulCell(str):
    """A spreadsheet cell that may not hold what was typed. It is harmless except as a prompt or an answer."""

    problem: str
    """What is wrong and how to mend it, worded to follow "the answer"."""

    @classmethod
    def of(cls, text: str, problem: str) -> "DoubtfulCell":
        cell = cls(text)
        cell.problem = problem
        return cell


class AnswerCell(str):
    """A cell that is plain text in every role but the answer's, where it has another `meaning` or else a `problem`."""

    meaning: str
    problem: str

    @classmethod
    def of(cls, text: str, *, meaning: str = "", problem: str = "") -> "AnswerCell":
        cell = cls(text)
        cell.meaning, cell.problem = meaning, problem
        return cell


class NumberCell(str):
    """A workbook's number as text. It has a decimal point in every country."""


def number_text(number: float) -> str:
    """As a person would write it: `72` and `0.00001`, not `72.0` and `1e-05`."""
    if isinstance(number, WrittenFloat):
        return number.text
    return format(Decimal(repr(number)), "f").removesuffix(".0")
