"""From lines of cells to rows: what CSV files and spreadsheets have in common."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from components.data.formats.split_cells import mark_split_cells
from components.data.formats.spreadsheet_cells import drop_totals_and_units, mark_accountants_negatives
from components.data.names import LONGEST_NAME, plain_name
from components.data.rows import Row, Table, check_width
from components.errors import DataError

Line = tuple[int, list[str]]
"""A line's number and its cells."""

HEADER_SEARCH = 50
"""The header must be among this many lines that are not blank."""


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def names_in(cells: Sequence[str], expected: Collection[str]) -> int:
    return len({plain_name(cell) for cell in cells if len(cell) <= LONGEST_NAME}.intersection(expected))


def find_header(lines: Sequence[Line], expected: Collection[str]) -> int:
    """The index of the line with the most expected names, or else of the first that is as wide as most are."""
    scores = [names_in(cells, expected) for _, cells in lines]
    widths = [max(position for position, cell in enumerate(cells, 1) if cell.strip()) for _, cells in lines]
    usual = Counter(widths).most_common(1)[0][0]
    # In a wider table one name proves little: it may be the title "Questions", or a cell that says "text".
    if max(scores) >= min(usual, 2):
        return scores.index(max(scores))
    return next(index for index, width in enumerate(widths) if width >= usual)


def read_grid(
    lines: Iterable[Line],
    name: str,
    place: str,
    expected: Collection[str],
    separator: str | None = None,
    *,
    literal: bool = False,
) -> Table:
    """`place` and a line's number make a row's origin. `separator` is given where the cells were split from text."""
    remaining = (line for line in lines if "".join(line[1]).strip())
    start = list(itertools.islice(remaining, HEADER_SEARCH))
    table = Table(name, [], has_cells=True)
    if not start:
        return table
    index = find_header(start, expected)
    header_number, header = start[index]
    if index:
        table.notes.append(f"The header is at {place} {header_number}; what stands above it was skipped.")
    names = _column_names(header)
    width = len(names)
    check_width(width, name)
    lengths = []
    for number, cells in itertools.chain(start[index + 1 :], remaining):
        # Files that were joined repeat the header, and one that was pasted from a chat ends in a code fence.
        if cells == header or cells == ["```"]:
            continue
        lengths.append(len(cells))
        if len(cells) < width:
            cells = cells + [""] * (width - len(cells))
        elif separator and filled(cells[width:]):
            raise DataError(
                f"{place} {number}: there are {len(cells)} cells, but the header (line {header_number}) names {width}. "
                f'Put "double quotes" around a cell that holds {separator!r}, or name the extra column.'
            )
        table.rows.append(Row(dict(zip(names, cells, strict=False)), f"{place} {number}"))
    for position, column in enumerate(names):
        if not header[position].strip() and not any(row.values[column] for row in table.rows):
            for row in table.rows:
                del row.values[column]
    if not literal:
        if separator == ",":
            mark_split_cells(table.rows, lengths, len(header), expected)
        drop_totals_and_units(table)
        mark_accountants_negatives(table)
    return table


def _column_names(header: Sequence[str]) -> list[str]:
    """A distinct name for each column up to the last named one."""
    names = [cell.strip() for cell in header]
    while not names[-1]:
        names.pop()
    uses: Counter[str] = Counter()
    for position, name in enumerate(names):
        uses[name] += 1
        if not name:
            names[position] = f"column {position + 1}"
        elif uses[name] > 1:
            names[position] = f"{name} ({uses[name]})"
    return names
