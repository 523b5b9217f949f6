"""CSV and TSV, whichever separator they really use."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator

from components.data.formats.decimal_marks import DecimalMark, mark_decimal_commas
from components.data.formats.grid import HEADER_SEARCH, Line, filled, find_header, names_in, read_grid
from components.data.formats.spreadsheet_cells import mark_lost_values
from components.data.rows import Table
from components.errors import DataError

_SEPARATORS = (",", "\t", ";", "|")
_SAMPLE_CHARACTERS = 200_000
_LONGEST_CELL = 2**31 - 1


class _QuoteError(DataError):
    pass


def read_delimited(
    text: str, name: str, expected: Collection[str], decimal_mark: DecimalMark | None = None, *, literal: bool = False
) -> Table:
    csv.field_size_limit(_LONGEST_CELL)
    if declared := re.match(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', text):  # Excel's way to name the separator
        separator, text = declared[1], text[declared.end() :]
    else:
        candidates = ("\t", *_SEPARATORS) if ".tsv" in name.lower() else _SEPARATORS
        separator = max(candidates, key=lambda candidate: _fit(text, candidate, expected))
    table = _read(text, name, expected, separator, literal)
    if not literal:
        mark_lost_values(table)
    if decimal_mark or not literal:
        mark_decimal_commas(table, decimal_mark, has_semicolons=separator == ";")
    return table


def _read(text: str, name: str, expected: Collection[str], separator: str, literal: bool) -> Table:
    padded, place = _is_padded(text, separator, expected), f"{name}, line"
    try:
        return read_grid(_lines(text, name, separator, padded), name, place, expected, separator, literal=literal)
    except _QuoteError:
        # Many programs write TSV with no quoting at all, so a cell may simply begin with a quotation mark.
        if separator != "\t" or '""' in text:
            raise
        lines = _lines(text, name, separator, padded, quoted=False)
        table = read_grid(lines, name, place, expected, separator, literal=literal)
        table.notes.append(f"The quotation marks in {name} do not enclose whole cells, so they were kept as text.")
        return table


def _lines(text: str, name: str, separator: str, padded: bool, quoted: bool = True) -> Iterator[Line]:
    reader = csv.reader(
        io.StringIO(text, newline=None),
        delimiter=separator,
        skipinitialspace=padded,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,  # Otherwise a stray quote swallows the rows after it.
    )
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error:
        raise _QuoteError(
            f"{name}, line {number}: a quotation mark opens a cell but does not close it. "
            'Enclose the whole cell, and double each mark inside it: "She said ""yes"" twice".'
        ) from None


def _first_lines(text: str, separator: str) -> list[Line]:
    reader = csv.reader(io.StringIO(text[:_SAMPLE_CHARACTERS], newline=None), delimiter=separator)
    return list(itertools.islice(((reader.line_num, cells) for cells in reader if filled(cells)), HEADER_SEARCH))


def _fit(text: str, separator: str, expected: Collection[str]) -> tuple[int, bool, int]:
    """Rate how well a separator fits, by the header first: prompts are full of commas, which mislead csv.Sniffer."""
    lines = _first_lines(text, separator)
    if not lines:
        return 0, False, 0
    index = find_header(lines, expected)
    header = lines[index][1]
    return names_in(header, expected), len(header) > 1, sum(len(cells) == len(header) for _, cells in lines[index:])


def _is_padded(text: str, separator: str, expected: Collection[str]) -> bool:
    """Whether a space follows each separator, as in `question, answer`."""
    lines = _first_lines(text, separator)
    later_names = lines[find_header(lines, expected)][1][1:] if lines else []
    return bool(later_names) and all(cell.startswith(" ") for cell in later_names)
