"""Files of finished responses, to be scored."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from components.data import names
from components.data.columns import ColumnChoices, ColumnFinder
from components.data.tables import read_table
from components.data.tasks import TaskReader, read_value
from components.data.values import as_text
from components.types import Task


def read_responses(path: str | Path, **options: Any) -> list[tuple[Task, str]]:
    """A task and its response for each row, in the file's order and with repeats.

    The prompt is "" where the file has none, and the answer None where it has no such column. `options` say how
    to read the file, as those of `read_table` do.
    """
    table = read_table(path, **options)
    finder = ColumnFinder(table, has_keys=False)
    response = finder.find("response", names.RESPONSE)
    if response is None:
        raise finder.missing("response")
    reader = TaskReader(finder.layout(ColumnChoices(), taken=response.spellings), needs_prompt=False)
    pairs = []
    for row in table.rows:
        task = reader.read(row)
        columns = {name: value for name, value in task.columns.items() if name not in response.spellings}
        pairs.append((replace(task, columns=columns), read_value(row, response, "response", as_text)))
    return pairs
