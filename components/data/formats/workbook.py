"""Excel workbooks. A cell is read as its author sees it, or is marked as doubtful."""

import datetime
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

from components.data.formats.decimal_marks import DecimalMark, mark_decimal_commas
from components.data.formats.grid import HEADER_SEARCH, Line, names_in, read_grid
from components.data.formats.packed import check_growth
from components.data.formats.rich_text import SheetFormatting, sheet_formatting, written_out
from components.data.rows import DoubtfulCell, NumberCell, Table
from components.errors import DataError, did_you_mean

_EXCEL_DIGITS = 15
_EXCEL_ROWS = 1_048_576
_EXCEL_FORMAT_LENGTH = 255
_RETYPE = "Format the column as Text and type the value again"


def read_workbook(
    content: bytes,
    name: str,
    expected: Collection[str],
    sheet: str | None,
    decimal_mark: DecimalMark | None = None,
    *,
    literal: bool = False,
) -> Table:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_growth(len(content), sum(part.file_size for part in archive.infolist()), name)
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions, which we never read.
            # openpyxl gives either formulas or their results, and only both tell an uncalculated cell from a blank.
            results, formulas = (
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only, rich_text=not literal)
                for data_only in (True, False)
            )
            title = _choose_sheet(results, formulas, name, expected, sheet)
            place = f"{name}, sheet {title}, row" if len(results.worksheets) > 1 else f"{name}, row"
            formatting = SheetFormatting() if literal else sheet_formatting(results[title])
            lines = _lines(results[title], formulas[title], formatting.rich_text)
            lines = _with_merged_cells(lines, formatting.merged_down_to, expected)
            table = read_grid(lines, name, place, expected, literal=literal)
    except DataError:
        raise
    except Exception as error:  # openpyxl passes on whatever a damaged part makes zipfile, zlib or itself raise.
        raise DataError(
            f"{name} cannot be read as an Excel workbook ({error}). Save it as .xlsx or CSV; unpack an archive first."
        ) from None
    if decimal_mark or not literal:
        mark_decimal_commas(table, decimal_mark, has_semicolons=False)
    return table


def _choose_sheet(results: Any, formulas: Any, name: str, expected: Collection[str], wanted: str | None) -> str:
    titles = [sheet.title for sheet in results.worksheets]
    if wanted is not None:
        if wanted not in titles:
            raise DataError(f"{name} has no sheet {wanted!r}. {did_you_mean(wanted, titles)}")
        return wanted
    names_found = {}
    for title in titles:
        lines = (cells for _, cells in _lines(results[title], formulas[title], {}) if any(cells))
        start = list(itertools.islice(lines, HEADER_SEARCH))
        if start and results[title].sheet_state == "visible":
            names_found[title] = max(min(names_in(cells, expected), 2) for cells in start)
    best = [title for title, count in names_found.items() if count == max(names_found.values())]
    if len(best) > 1:
        raise DataError(f"{name} has several sheets with data: {', '.join(best)}. Choose one: data.sheet='{best[0]}'.")
    return best[0] if best else titles[0]


def _lines(results: Any, formulas: Any, rich_text: Mapping[tuple[int, int], Any]) -> Iterator[Line]:
    for sheet in (results, formulas):
        sheet.reset_dimensions()  # Some programs declare too small a size, which would hide rows.
    for number, (cells, sources) in enumerate(zip(results.iter_rows(), formulas.iter_rows(), strict=True), 1):
        if number > _EXCEL_ROWS:  # openpyxl would count up to any row number, one blank row at a time.
            raise ValueError(f"it has a row beyond Excel's {_EXCEL_ROWS:,}")
        columns = enumerate(zip(cells, sources, strict=True), 1)
        yield number, [_cell_text(cell, source, rich_text.get((number, column))) for column, (cell, source) in columns]


def _with_merged_cells(
    lines: Iterable[Line], merged_down_to: Mapping[tuple[int, int], int], expected: Collection[str]
) -> Iterator[Line]:
    """A cell that is merged over several rows belongs to each of them, though the file has it only in the first."""
    merged: dict[int, tuple[int, str]] = {}
    for number, cells in lines:
        if merged_down_to and any(cells):
            merged = {column: (last, text) for column, (last, text) in merged.items() if last >= number}
            cells = cells + [""] * (max(merged, default=0) - len(cells))
            for column, (_, text) in merged.items():
                cells[column - 1] = text
            # A header of two rows would otherwise become a task whose prompt is "question".
            if names_in(cells, expected) < 2:
                for column, text in enumerate(cells, 1):
                    if last := merged_down_to.get((number, column)):
                        merged[column] = last, text
        yield number, cells


def _cell_text(cell: Any, source: Any, rich_text: Any) -> str:
    value = rich_text or cell.value
    if isinstance(value, list):  # openpyxl's CellRichText
        value = written_out(value)
    if isinstance(value, DoubtfulCell):
        return value
    if value is None:
        if source.data_type == "f" and cell.data_type == "n":
            return DoubtfulCell.of(
                str(source.value),
                f"is a formula that was never calculated ({source.value}). Open the file in Excel and save it",
            )
        return ""
    if cell.data_type == "e":
        return DoubtfulCell.of(value, f"is Excel's error {value}. Mend the formula")
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        text = str(value).removesuffix(" 00:00:00")
        return DoubtfulCell.of(
            text, f"is a date or time ({text}), which is what Excel makes of 1/2, 3-4 or 2:3. {_RETYPE}"
        )
    if isinstance(value, int | float):
        return _number_text(value, (cell.number_format or "General")[:_EXCEL_FORMAT_LENGTH])
    # Excel writes control characters as _x000D_ and the like.
    text = re.sub(r"_x(00[01][0-9A-F])_", lambda escape: chr(int(escape[1], 16)), str(value))
    return text.replace("\r\n", "\n")


def _number_text(value: float, number_format: str) -> str:
    """Follows the format's zeros, percent sign or fraction, but never its rounding."""
    number = Decimal(f"{value:.{_EXCEL_DIGITS}g}")  # Drops the binary noise of 0.1 + 0.2, as Excel does.
    if abs(number) >= 10**_EXCEL_DIGITS:
        return DoubtfulCell.of(f"{number:f}", f"has more digits than the {_EXCEL_DIGITS} that Excel keeps. {_RETYPE}")
    pattern = re.sub(r'"[^"]*"|\[[^\]]*\]|[\\_*].', "", number_format).split(";")[0]
    if re.search(r"[?#0]/[?#\d]", pattern):
        fraction = Fraction(value).limit_denominator(9999)
        if abs(fraction - value) < 1e-12:
            return str(fraction)
    suffix = "%" if "%" in pattern else ""
    if suffix:
        number *= 100
    whole, _, decimals = f"{abs(number).normalize():f}".partition(".")
    if "E" not in pattern.upper():
        whole_pattern, _, decimals_pattern = pattern.partition(".")
        whole = whole.zfill(whole_pattern.count("0"))
        decimals = decimals.ljust(decimals_pattern.count("0"), "0")
    return NumberCell(f"{'-' if number < 0 else ''}{whole}{'.' if decimals else ''}{decimals}{suffix}")
