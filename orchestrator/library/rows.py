"""Writes rows from memory as Arrow files, which keep the types and images that `datasets` would give a TRL function."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
from datasets.table import embed_table_storage

from components.data.formats.saved_dataset import SPLIT_NAMES
from components.errors import ConfigError, DataError

_KEYS = {"train": "data.path", "validation": "data.validation_path", "test": "data.test_path"}
_IMAGE_FILE = re.compile(r"(?!/|~|data:).{1,1000}\.(png|jpe?g|webp|gif|bmp|tiff?)", re.IGNORECASE)
_ROWS_SEARCHED_FOR_PATHS = 1000
_CONVERSION_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError, AttributeError)


class Rows:
    """The splits of a list of dicts, a DataFrame, a `Dataset`, or a dict of those such as a `DatasetDict`."""

    def __init__(self, data: Any) -> None:
        self._tables = {split: _as_table(rows, split) for split, rows in _splits_of(data).items()}

    @property
    def keys(self) -> list[str]:
        """The config keys that its files fill."""
        return [_KEYS[split] for split in self._tables]

    def write(self, folder: Path) -> None:
        for split, table in self._tables.items():
            with (folder / f"{split}.arrow").open("wb") as file, pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)

    def settings(self, folder: Path) -> dict[str, str]:
        """The values with which `data=file` reads what `write` has put into the folder."""
        settings = {_KEYS[split]: str(folder / f"{split}.arrow") for split in self._tables}
        first_rows = [table.slice(0, _ROWS_SEARCHED_FOR_PATHS).to_pylist() for table in self._tables.values()]
        if _names_an_image_file(first_rows):
            settings["data.image_dir"] = str(Path.cwd())
        return settings


def _splits_of(data: Any) -> dict[str, Any]:
    if not isinstance(data, Mapping) or not data or not all(map(_is_table, data.values())):
        return {"train": data}
    if len(data) == 1:
        return {"train": next(iter(data.values()))}
    known = {name: split for split, names in SPLIT_NAMES.items() for name in names}
    splits = {known.get(name): rows for name, rows in data.items()}
    if None in splits or "train" not in splits or len(splits) < len(data):
        raise ConfigError(
            f"data has the splits {', '.join(map(str, data))}. Pass one of them, or a dict with the keys train, "
            "validation and test, of which the last two may be left out."
        )
    return {split: splits[split] for split in _KEYS if split in splits}


def _is_table(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(row, Mapping) for row in value)
    return isinstance(value, datasets.Dataset | datasets.IterableDataset | pd.DataFrame | pa.Table)


def _as_table(rows: Any, split: str) -> pa.Table:
    name = "data" if split == "train" else f"The {split} split of data"
    try:
        dataset = _as_dataset(rows, name)
        if not len(dataset):
            raise DataError(f"{name} has no rows. It needs one for each task.")
        table = dataset.with_format("arrow")[:].replace_schema_metadata(dataset.features.arrow_schema.metadata)
        return embed_table_storage(table).combine_chunks()  # Images that the rows hold by their paths are copied in.
    except (ConfigError, DataError):
        raise
    except (*_CONVERSION_ERRORS, OSError) as error:
        raise DataError(
            f"{name} cannot be stored with the run: {error}. Its values may be text, numbers, dates, bytes, images, "
            "and lists and dicts of those."
        ) from error


def _as_dataset(rows: Any, name: str) -> datasets.Dataset:
    if isinstance(rows, datasets.IterableDataset):
        raise ConfigError(f"{name} is streamed, and may have no end. Pass a part of it, as in list(data.take(10_000)).")
    if isinstance(rows, datasets.Dataset):
        # The values of `set_transform` exist only in the rows that it hands out.
        return _from_rows(rows, name) if rows.format["type"] == "custom" else rows
    if isinstance(rows, pa.Table):
        return datasets.Dataset(rows)
    if isinstance(rows, pd.DataFrame):
        frame = rows.reset_index(drop=not any(rows.index.names))  # A named index is a column.
        try:
            return datasets.Dataset.from_pandas(frame, preserve_index=False)
        except _CONVERSION_ERRORS:  # It holds images, or a column of mixed types.
            return _from_rows(frame.astype(object).where(frame.notna(), None).to_dict("records"), name)
    if isinstance(rows, Mapping):
        return _from_columns(rows)
    if not isinstance(rows, Iterable):
        raise ConfigError(
            f"data cannot be a {type(rows).__name__}. Pass a path, a list of dicts, a DataFrame, a datasets.Dataset "
            "or an instance of baton.DataSource."
        )
    return _from_rows(rows, name)


def _from_rows(iterable: Iterable[Any], name: str) -> datasets.Dataset:
    rows = list(iterable)
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, Mapping):
            raise DataError(
                f"{name}, row {number} is a {type(row).__name__}. Each row is a dict, such as "
                '{"prompt": "What is 2 + 2?", "answer": "4"}.'
            )
    # `Dataset.from_list` would drop every column that the first row lacks.
    columns = dict.fromkeys(column for row in rows for column in row)
    return _from_columns({column: [row.get(column) for row in rows] for column in columns})


def _from_columns(columns: Mapping[Any, Any]) -> datasets.Dataset:
    if text := next((name for name, values in columns.items() if isinstance(values, str)), None):
        raise DataError(f"data is a dict whose {text!r} is text, so it looks like one row. Pass a list of rows.")
    named = {str(name): values for name, values in columns.items()}
    try:
        return datasets.Dataset.from_dict(named)
    except _CONVERSION_ERRORS:
        for name, values in named.items():
            _require_storable(name, values)
        return datasets.Dataset.from_dict(named, on_mixed_types="use_json")


def _require_storable(column: str, values: Any) -> None:
    """A column of mixed types is stored as JSON, in which `datasets` would quietly write any object as a dict."""

    def as_plain(value: object) -> object:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise TypeError(f"its column {column!r} holds a value of the type {type(value).__name__}")

    try:
        datasets.Dataset.from_dict({column: values})
    except _CONVERSION_ERRORS:
        json.dumps(list(values), default=as_plain)


def _names_an_image_file(value: object) -> bool:
    """Whether some text in it is the relative path of an image, which starts at the working folder."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return any(map(_names_an_image_file, value))
    return isinstance(value, str) and bool(_IMAGE_FILE.fullmatch(value))
