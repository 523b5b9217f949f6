"""What the file readers return."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from components.errors import DataError

MOST_COLUMNS = 1000


@dataclass(slots=True)
class Row:
    values: dict[str, Any]
    origin: str
    """Such as `train.csv, line 7`."""


@dataclass
class Table:
    name: str
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    pads_fields: bool = False
    """Whether each object has, as None, the fields that only other rows' objects have. Arrow stores them so."""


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


def number_text(number: float) -> str:
    """As a person would write it: `72` and `0.00001`, not `72.0` and `1e-05`."""
    if isinstance(number, WrittenFloat):
        return number.text
    return format(Decimal(repr(number)), "f").removesuffix(".0")
