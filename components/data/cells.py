"""Reading a task's own row, for a reward or a method that needs more than its prompt."""

from typing import Any

from components.data.names import plain_name
from components.data.nesting import load_json
from components.types import Task


class UnfitRow(ValueError):
    """A row lacks something that a reward or a method needs. The message says what."""


def answer_of(task: Task) -> str:
    if not (task.answer or "").strip():
        raise UnfitRow("the answer is missing")
    return str(task.answer)


def column(task: Task, *names: str) -> Any:
    """The first of these that the row has filled in, under any spelling, or None."""
    values = {plain_name(name): value for name, value in task.columns.items()}
    return next((values[name] for name in names if values.get(name) not in (None, "")), None)


def structured(value: Any, what: str) -> Any:
    """Parse a cell that holds a list or an object as JSON text. Other text is returned as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return load_json(value)
    except ValueError as error:
        raise UnfitRow(f"{what} is not valid JSON ({error})") from None
