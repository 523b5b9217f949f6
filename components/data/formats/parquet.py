"""Parquet and Arrow files, and the data sets of the `datasets` library, which are Arrow tables too."""

import json
from typing import Any

from components.data.names import plain_name
from components.data.nesting import load_json
from components.data.rows import Row, Table
from components.errors import DataError

MOST_ROWS = 50_000_000
"""The most rows that are read, since a few kilobytes of Parquet can stand for billions."""
ARROW_STARTS = (b"ARROW1", b"\xff\xff\xff\xff")
"""The first bytes of Arrow's file format, and of its stream format, in which `datasets` saves."""


def read_parquet(content: bytes, name: str, *, literal: bool = False) -> Table:
    import pyarrow as pa

    kind = "Arrow" if content.startswith(ARROW_STARTS) else "Parquet"
    try:
        table = read_arrow(_arrow_table(content, name), name, literal=literal)
    except DataError:
        raise
    except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
        raise DataError(f"{name} cannot be read as {kind}: {error} Copy or download it again.") from None
    table.dataset = lambda: _as_dataset(_arrow_table(content, name))
    return table


def read_dataset(dataset: Any, name: str, *, literal: bool = False) -> Table:
    """The rows of a `datasets.Dataset`."""
    _check_length(len(dataset), name)
    table = read_arrow(dataset.with_format("arrow")[:], name, literal=literal)
    table.dataset = lambda: dataset.with_format(None)
    return table


def read_arrow(table: Any, name: str, *, literal: bool = False) -> Table:
    import pyarrow as pa

    for index, column in enumerate(table.schema):
        if pa.types.is_float32(column.type):
            # By way of text, or the answer 0.1 would become 0.10000000149011612.
            table = table.set_column(index, column.name, table[index].cast(pa.string()).cast(pa.float64()))
    rows = [Row(values, f"{name}, row {number}") for number, values in enumerate(table.to_pylist(), 1)]
    for column in table.schema:
        unpads = plain_name(column.name) in _OBJECTS
        if not literal and (unpads or _is_encoded(column.type)):
            for row in rows:
                row.values[column.name] = _plain(row.values[column.name], column.type, unpads)
    return Table(name, rows, pads_fields=not literal)


_OBJECTS = frozenset(
    (
        *("answer", "answers", "ground_truth", "reward_model", "target", "expected", "expected_output", "output"),
        *("schema", "json_schema", "tests", "test_cases", "input_output", "instructions", "constraints"),
        *("files", "patched_files", "choices", "options", "rubric", "rubrics", "criteria", "puzzle_options"),
    )
)
"""Columns whose objects Baton's rewards read. A field that only other rows have would be one more thing to match."""


def _is_encoded(kind: Any) -> bool:
    """Whether a value of this Arrow type holds JSON text or a map somewhere, which stand for objects."""
    return "arrow.json" in str(kind) or "map<" in str(kind)


def _plain(value: Any, kind: Any, unpads: bool) -> Any:
    """The value as JSON would hold it. `datasets` stores objects whose fields differ between rows as JSON text."""
    import pyarrow as pa

    if value is None:
        return None
    if getattr(kind, "extension_name", None) == "arrow.json":
        try:
            return load_json(value)
        except json.JSONDecodeError:  # It leaves plain text as it is.
            return value
    if pa.types.is_map(kind):
        return {str(key): _plain(item, kind.item_type, unpads) for key, item in value}
    if pa.types.is_struct(kind):
        fields = [field for field in kind if not (unpads and value[field.name] is None)]
        return {field.name: _plain(value[field.name], field.type, unpads) for field in fields}
    if isinstance(value, list) and hasattr(kind, "value_field"):
        return [_plain(item, kind.value_type, unpads) for item in value]
    return value


def _arrow_table(content: bytes, name: str) -> Any:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if content.startswith(ARROW_STARTS):
        opened = pa.ipc.open_file if content.startswith(b"ARROW1") else pa.ipc.open_stream
        table = opened(pa.BufferReader(content)).read_all()
        _check_length(table.num_rows, name)
        table.validate(full=True)
        return table
    file = pq.ParquetFile(pa.BufferReader(content))
    _check_length(file.metadata.num_rows, name)
    return file.read()


def _as_dataset(table: Any) -> Any:
    import datasets

    return datasets.Dataset(table, fingerprint="baton")  # Without a fingerprint, it would hash the whole table.


def _check_length(rows: int, name: str) -> None:
    if rows > MOST_ROWS:
        raise DataError(f"{name} has more than {MOST_ROWS:,} rows, and all would be held in memory. Take a part of it.")
