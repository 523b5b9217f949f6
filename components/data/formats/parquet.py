"""Parquet files, and the Arrow tables that the hub's data sets arrive as."""

from typing import Any

from components.data.rows import Row, Table
from components.errors import DataError

MOST_ROWS = 50_000_000
"""A few kilobytes of Parquet can stand for billions."""


def read_parquet(content: bytes, name: str) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        if file.metadata.num_rows <= MOST_ROWS:
            return read_arrow(file.read(), name)
    except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
        raise DataError(f"{name} cannot be read as Parquet: {error} Copy or download it again.") from None
    raise DataError(f"{name} has more than {MOST_ROWS:,} rows, and all would be held in memory. Take a part of it.")


def read_arrow(table: Any, name: str) -> Table:
    import pyarrow as pa

    for index, column in enumerate(table.schema):
        if pa.types.is_float32(column.type):
            # By way of text, or the answer 0.1 would become 0.10000000149011612.
            table = table.set_column(index, column.name, table[index].cast(pa.string()).cast(pa.float64()))
    rows = [Row(values, f"{name}, row {number}") for number, values in enumerate(table.to_pylist(), 1)]
    return Table(name, rows, pads_fields=True)
