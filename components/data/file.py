"""The user's own files."""

from dataclasses import dataclass
from pathlib import Path

from components.data.base import Splits
from components.data.formats.decimal_marks import DecimalMark
from components.data.formats.saved_dataset import saved_split
from components.data.formats.text import check_encoding
from components.data.paths import missing_file, shards_of
from components.data.tables import read_table
from components.data.tabular import Tabular
from components.data.tasks import read_tasks
from components.errors import ConfigError
from components.types import Task


@dataclass
class File(Tabular):
    """Tasks from JSONL, JSON, CSV, TSV, Parquet or xlsx. A split without a file of its own is held out from `path`.

    A path may also be a pattern that matches shards, or a folder that `datasets` wrote with `save_to_disk`.
    """

    path: str | None = None
    validation_path: str | None = None
    test_path: str | None = None
    sheet: str | int | None = None
    """A sheet's name. It may be a number, because a name such as 2024 arrives from the command line as one."""
    encoding: str | None = None
    decimal_mark: DecimalMark | None = None
    image_dir: str | None = None
    """The folder at which the relative paths of images start. The default is that of the file."""

    def __post_init__(self) -> None:
        if not self.path:
            raise ConfigError("data=file needs a file: add data.path=FILE (JSONL, JSON, CSV, TSV, Parquet or xlsx).")
        for key in ("path", "validation_path", "test_path"):
            if (path := getattr(self, key)) is not None and (problem := _problem_with(path)):
                raise ConfigError(f"data.{key}: {problem}")
        for split in ("validation", "test"):
            if getattr(self, f"{split}_path") is not None and getattr(self, f"{split}_size") is not None:
                raise ConfigError(
                    f"data.{split}_size holds tasks out of data.path, but data.{split}_path already supplies them. "
                    "Drop one of the two; eval.problems limits how many are evaluated."
                )
        check_encoding(self.encoding, "data.encoding")

    @property
    def has_one_file(self) -> bool:
        return not self.test_path

    def load(self) -> Splits:
        notes: list[str] = []
        paths = [self._path_of(split) for split in ("train", "validation", "test")]
        return self._split(paths, lambda path: self._read(path, notes), notes)

    def describe(self) -> str:
        return Path(str(self.path)).name

    def _path_of(self, split: str) -> str | None:
        """A saved `DatasetDict` gives its split of that name. As `path`, it also gives those that are not set."""
        own = self.path if split == "train" else getattr(self, f"{split}_path")
        if own is None and getattr(self, f"{split}_size") is not None:
            return None
        saved = saved_split(Path(own or str(self.path)).expanduser(), split)
        if own is None and not saved_split(Path(str(self.path)).expanduser(), "train"):
            return None
        return str(saved) if saved else own

    def _read(self, path: str, notes: list[str]) -> list[Task]:
        sheet = None if self.sheet is None else str(self.sheet)
        table = read_table(
            path,
            columns=self._choices.given,
            sheet=sheet,
            encoding=self.encoding,
            decimal_mark=self.decimal_mark,
            literal=self.literal,
        )
        return read_tasks(
            table,
            self._choices,
            self.bad_rows,
            notes,
            Path(self.image_dir) if self.image_dir else shards_of(Path(path).expanduser())[0].parent,
            literal=self.literal,
        )


def _problem_with(path: str) -> str | None:
    try:
        return missing_file(Path(path).expanduser())
    except OSError as error:
        return f"{path} cannot be reached: {error.strerror}."
