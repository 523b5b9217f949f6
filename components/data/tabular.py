"""What the sources share that read tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from components.data.base import DataSource, Splits
from components.data.columns import ColumnChoices
from components.data.instruction import with_instruction
from components.data.splitting import split_tasks
from components.data.tasks import BadRows
from components.types import Task
from components.utils.bounds import Count


@dataclass(kw_only=True)
class Tabular(DataSource):
    validation_size: Count | None = None
    test_size: Count | None = None
    prompt_column: str | None = None
    answer_column: str | None = None
    solution_column: str | None = None
    category_column: str | None = None
    image_column: str | None = None
    input_column: str | None = None
    instruction: str | None = None
    literal: bool = False
    bad_rows: BadRows = "error"

    def skips_bad_row(self, task: Task) -> bool:
        return self.bad_rows == "skip"

    @property
    def _choices(self) -> ColumnChoices:
        return ColumnChoices(
            self.prompt_column,
            self.answer_column,
            self.solution_column,
            self.category_column,
            self.image_column,
            self.input_column,
        )

    def _split(self, tables: Sequence[str | None], read: Callable[[str], list[Task]], notes: list[str]) -> Splits:
        """`tables` name those for training, validation and test. A split without one is held out from the first."""
        train, validation, test = (read(table) if table else None for table in tables)
        splits = split_tasks(
            train or [],
            validation=validation,
            test=test,
            validation_size=self.validation_size,
            test_size=self.test_size,
            notes=notes,
        )
        return with_instruction(splits, self.instruction)
