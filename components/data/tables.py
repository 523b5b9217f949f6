"""Any supported file as rows. Its content decides how it is read, since extensions are often wrong."""

import functools
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from components.data import typed_rows
from components.data.formats.decimal_marks import DecimalMark
from components.data.formats.delimited import read_delimited
from components.data.formats.json_text import read_json
from components.data.formats.packed import unpacked
from components.data.formats.parquet import ARROW_STARTS, read_parquet
from components.data.formats.saved_dataset import read_saved_dataset
from components.data.formats.text import decode
from components.data.formats.workbook import read_workbook
from components.data.names import USUAL, plain_name
from components.data.nesting import TOO_DEEP, is_too_deep
from components.data.paths import missing_file, shards_of
from components.data.rows import Table
from components.data.typed_rows import TypedRows
from components.errors import DataError

_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "is an old or password-protected Excel file. Save it as .xlsx, without a password",
    b"\x28\xb5\x2f\xfd": "is compressed with Zstandard. Unpack it with `zstd -d`",
    b"version https://git-lfs": "is only a Git LFS pointer. Fetch the data with `git lfs pull`",
    b"<!doctype html": "is a web page. Download the raw file instead",
    b"<html": "is a web page. Download the raw file instead",
}


def read_table(
    path: str | Path,
    *,
    columns: Iterable[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    decimal_mark: DecimalMark | None = None,
    literal: bool = False,
) -> Table:
    """The rows that are not blank, in order. `columns` are unusual names that help to find the header.

    The other arguments are the keys of `data=file` with the same names.
    """
    path = Path(path).expanduser()
    expected = USUAL.union(map(plain_name, columns))
    try:
        if problem := missing_file(path):
            raise DataError(problem)
        shards = shards_of(path)
        names_differ = len({shard.name for shard in shards}) == len(shards)
        tables = [
            _read(shard, shard.name if names_differ else str(shard), expected, sheet, encoding, decimal_mark, literal)
            for shard in shards
        ]
    except OSError as error:
        raise DataError(f"{error.filename or path} cannot be read: {error.strerror}. Check its permissions.") from None
    table = joined(tables, path.name if len(tables) > 1 else tables[0].name)
    if not table.rows:
        raise DataError(f"{table.name} has no rows. It needs one for each task, and in a table a header above them.")
    return table


def joined(tables: Sequence[Table], name: str) -> Table:
    """The tables' rows as one table, each able to give itself as `datasets` would."""
    for table in tables:
        if table.dataset:
            _offer_typed([table], table.name)
    for has_cells in (False, True):
        _offer_typed([each for each in tables if not each.dataset and each.has_cells == has_cells], name)
    rows = [row for table in tables for row in table.rows if row.values]
    if deep := next((row for row in rows if is_too_deep(row.values)), None):
        raise DataError(f"{deep.origin}: {TOO_DEEP}. Mend or remove the row.")
    notes = [note for table in tables for note in table.notes]
    if len(tables) > 1:
        notes.append(f"{name} matches {len(tables):,} files, from {tables[0].name} to {tables[-1].name}.")
    return Table(name, rows, notes, pads_fields=any(table.pads_fields for table in tables))


def _offer_typed(tables: Sequence[Table], name: str) -> None:
    """Text has no types of its own, so its shards are typed together, and a column has one type in all of them."""
    if not tables:
        return
    first = tables[0]
    rows = [row for table in tables for row in table.rows if row.values or first.dataset]
    values = [row.values for row in rows]
    from_text = typed_rows.from_cells if first.has_cells else typed_rows.from_json
    typed = TypedRows(name, values, first.dataset or functools.partial(from_text, values))
    for index, row in enumerate(rows):
        row.table, row.index = typed, index


def _read(
    path: Path,
    name: str,
    expected: Collection[str],
    sheet: str | None,
    encoding: str | None,
    decimal_mark: DecimalMark | None,
    literal: bool,
) -> Table:
    if path.is_dir():
        return read_saved_dataset(path, literal=literal)
    content = unpacked(path.read_bytes(), name)
    for magic, problem in _UNREADABLE.items():
        if content[:100].lstrip().lower().startswith(magic):
            raise DataError(f"{name} {problem}.")
    if content.startswith((b"PAR1", *ARROW_STARTS)):
        return read_parquet(content, name, literal=literal)
    if content.startswith(b"PK\x03\x04"):
        return read_workbook(content, name, expected, sheet, decimal_mark, literal=literal)
    text = decode(content, name, encoding)
    if _is_json(text, path):
        return read_json(text, name, expected)
    return read_delimited(text, name, expected, decimal_mark, literal=literal)


def _is_json(text: str, path: Path) -> bool:
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        return True
    return not {".json", ".jsonl", ".ndjson"}.isdisjoint(suffix.lower() for suffix in path.suffixes[-2:])
