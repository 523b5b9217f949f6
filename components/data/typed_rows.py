"""Rows as the `datasets` library gives them, which is how reward functions get them in TRL and verl.

The library decides each column's type from all of its rows, so it is given the whole table. That takes seconds, most
of them for the import, and is done only once a function asks for a row.
"""

import copy
import csv
import json
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from components.utils.notices import notice

Values = Sequence[dict[str, Any]]


class TypedRows:
    """The rows of one table. `load` returns them as a `datasets.Dataset`."""

    def __init__(self, name: str, values: Values, load: Callable[[], Any]) -> None:
        self._name, self._values, self._load = name, values, load
        self._lock = threading.Lock()  # Environments score from several threads.
        self._dataset: Any = None

    def row(self, index: int) -> dict[str, Any]:
        with self._lock:
            if self._dataset is None:
                self._dataset = self._loaded()
        return copy.deepcopy(self._dataset[index])

    def _loaded(self) -> Any:
        with without_progress_bars():
            try:
                dataset = self._load()
                if len(dataset) == len(self._values):
                    return dataset
                problem = f"it finds {len(dataset):,} rows"
            except Exception as error:  # It passes on the errors of pandas and Arrow.
                problem = str(error.__cause__ or error)[:200]
        # TRL and verl could not have loaded this table, so there are no values of theirs to match.
        notice(f"`datasets` cannot load {self._name} ({problem}). Reward functions get its values as they are written.")
        return self._values


def from_json(values: Values) -> Any:
    import datasets

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.jsonl")
        with path.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in values)
        return datasets.Dataset.from_json(str(path), cache_dir=folder, keep_in_memory=True)


def from_cells(values: Values) -> Any:
    """By way of a plain CSV file, since the user's own may have another separator, a title or another encoding."""
    import datasets

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        with path.open("w", encoding="utf-8", newline="") as file:
            names = list(dict.fromkeys(name for row in values for name in row))
            writer = csv.DictWriter(file, names, quoting=csv.QUOTE_ALL)
            writer.writeheader()
            writer.writerows(values)
        # In one chunk, or a column whose first fraction comes after 10,000 whole numbers is an error.
        return datasets.Dataset.from_csv(str(path), cache_dir=folder, keep_in_memory=True, chunksize=len(values))


@contextmanager
def without_progress_bars() -> Iterator[None]:
    import datasets

    were_shown = not datasets.are_progress_bars_disabled()
    datasets.disable_progress_bars()
    try:
        yield
    finally:
        if were_shown:
            datasets.enable_progress_bars()
