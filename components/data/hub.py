"""Data sets on the Hugging Face Hub."""

from dataclasses import dataclass
from typing import Any

from components.data.base import Splits
from components.data.formats.parquet import read_dataset
from components.data.tables import joined
from components.data.tabular import Tabular
from components.data.tasks import read_tasks
from components.errors import ConfigError, DataError, did_you_mean
from components.types import Task


@dataclass
class Hub(Tabular):
    """Loads through `datasets`. The `_split` arguments name the data set's own splits.

    Validation or test without a split of its own is held out from `train_split`. Without that, the data set only
    serves evaluation.
    """

    name: str | None = None
    subset: str | None = None
    revision: str | None = None
    train_split: str | None = "train"
    validation_split: str | None = None
    test_split: str | None = None

    def __post_init__(self) -> None:
        if not self.name:
            raise ConfigError("data=hub needs a data set: add its id, as in data.name=openai/gsm8k.")
        splits = [split for split in (self.train_split, self.validation_split, self.test_split) if split]
        if not splits:
            raise ConfigError("No split is named. Set data.train_split, or data.test_split to evaluate only.")
        if len(set(splits)) < len(splits):
            raise ConfigError(
                f"data.train_split, data.validation_split and data.test_split must differ, but are {splits}. "
                "Set one to null; validation and test are then held out from the training split."
            )
        for split in ("validation", "test"):
            if getattr(self, f"{split}_split") and getattr(self, f"{split}_size") is not None:
                raise ConfigError(
                    f"data.{split}_size holds tasks out of the training split, but data.{split}_split already "
                    "supplies them. Set one of the two to null; eval.problems limits how many are evaluated."
                )

    def load(self) -> Splits:
        available = self._download()
        notes = [] if self.train_split else [f"{self.name} is for evaluation only: it has no tasks to train on."]
        splits = self.train_split, self.validation_split, self.test_split
        return self._split(splits, lambda split: self._read(available, split, notes), notes)

    def describe(self) -> str:
        return f"{self.name} ({self.subset})" if self.subset else str(self.name)

    def _download(self) -> Any:
        import datasets

        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # It reports each load to a server otherwise.
        try:
            return datasets.load_dataset(self.name, self.subset, revision=self.revision)
        except FileNotFoundError as error:
            raise DataError(
                f"{self.name} was not found ({error}). Check data.name, data.revision and the network. "
                "For a private or gated data set, run `hf auth login`."
            ) from error
        except ValueError as error:
            raise DataError(f"{self.name} cannot be loaded ({error}). Check data.name and data.subset.") from error
        except Exception as error:  # The HTTP client's errors share no base class with the library's own.
            raise DataError(
                f"{self.name} could not be downloaded ({type(error).__name__}: {error}). Check the network and "
                "HF_HUB_OFFLINE. Without a network, fill the cache (HF_HOME) on a machine that has one, or copy the "
                "data set's file here and use data=file data.path=FILE."
            ) from error

    def _read(self, available: Any, split: str, notes: list[str]) -> list[Task]:
        if split not in available:
            raise DataError(f"{self.name} has no split {split!r}. {did_you_mean(split, map(str, available))}")
        name = f"{self.name} ({split})"
        table = joined([read_dataset(available[split], name, literal=self.literal)], name)
        if not table.rows:
            raise DataError(f"{table.name} has no rows. Name another split.")
        return read_tasks(table, self._choices, self.bad_rows, notes, literal=self.literal)
