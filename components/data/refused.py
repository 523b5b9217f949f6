"""Rows that load, but that a reward, a method or an environment cannot use."""

from collections.abc import Callable, Sequence

from components.data.base import DataSource, Splits
from components.errors import DataError
from components.types import Task


class RefusedRows(DataError):
    """An error that knows every row that it is about, so that `data.bad_rows=skip` can leave them out."""

    def __init__(self, message: str, faults: Sequence[tuple[Task, str]] = ()) -> None:
        super().__init__(message)
        self.faults = faults


def without_refused(source: DataSource, splits: Splits, check: Callable[[Sequence[Task]], None]) -> Splits:
    """The splits that pass `check`. Rows that it refuses are left out, with a note, if the source skips bad rows."""
    while True:
        try:
            check([*splits.train, *splits.validation, *splits.test])
        except RefusedRows as refusal:
            splits = _without(source, splits, refusal)
        else:
            return splits


def _without(source: DataSource, splits: Splits, refusal: RefusedRows) -> Splits:
    refused = {task.id for task, _ in refusal.faults}
    before = (splits.train, splits.validation, splits.test)
    after = [[task for task in tasks if task.id not in refused] for tasks in before]
    dropped = [task for tasks in before for task in tasks if task.id in refused]
    # Where every training row is refused, the fault lies in the settings and skipping would only hide it.
    if not dropped or not (after[0] if splits.train else any(after)):
        raise refusal
    if not all(map(source.skips_bad_row, dropped)):
        if all(task.row for task in dropped):
            raise RefusedRows(f"{refusal}\ndata.bad_rows=skip leaves such rows out.", refusal.faults) from None
        raise refusal
    task, fault = refusal.faults[0]
    problem = str(refusal).partition("\n")[0].rstrip(":.")
    note = f"{problem}, which data.bad_rows=skip left out. The first is {task.origin or task.id}: {fault}"
    return Splits(after[0], after[1], after[2], [*splits.notes, note])
