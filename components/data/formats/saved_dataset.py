"""Folders that the `datasets` library wrote with `save_to_disk`."""

import json
from pathlib import Path

from components.data.formats.parquet import read_dataset
from components.data.rows import Table
from components.data.typed_rows import without_progress_bars
from components.errors import DataError

SPLIT_NAMES = {"train": ("train",), "validation": ("validation", "valid", "val", "dev", "eval"), "test": ("test",)}


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "dataset_dict.json").is_file() or all(
        (folder / name).is_file() for name in ("state.json", "dataset_info.json")
    )


def saved_split(folder: Path, split: str) -> Path | None:
    """The folder of the train, validation or test split, where `folder` is a saved `DatasetDict` that has it."""
    names = _split_names(folder)
    return next((folder / name for name in SPLIT_NAMES[split] if name in names), None)


def read_saved_dataset(folder: Path, *, literal: bool = False) -> Table:
    import datasets

    names = _split_names(folder)
    if len(names) > 1:
        raise DataError(f"{folder} holds the splits {', '.join(names)}. Name one, as in {folder / names[0]}.")
    if names:
        folder /= names[0]
    is_split = (folder.parent / "dataset_dict.json").is_file()
    name = "/".join(folder.resolve().parts[-2 if is_split else -1 :])
    try:
        with without_progress_bars():
            dataset = datasets.Dataset.load_from_disk(str(folder.absolute()))
    except Exception as error:  # It passes on whatever a missing or damaged part raises.
        raise DataError(f"{folder} cannot be read as a saved data set ({error}). Save or copy it again.") from None
    return read_dataset(dataset, name, literal=literal)


def _split_names(folder: Path) -> list[str]:
    index = folder / "dataset_dict.json"
    try:
        return [str(name) for name in json.loads(index.read_bytes())["splits"]] if index.is_file() else []
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"{index} does not list the splits ({error}). Save or copy the data set again.") from None
