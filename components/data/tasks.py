"""From the rows of a table to tasks."""

import re
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from components.data import names
from components.data.columns import Column, ColumnChoices, ColumnFinder, Layout
from components.data.fingerprint import image_ids, task_id
from components.data.given_columns import GivenColumns
from components.data.image_cells import ImageReader
from components.data.names import plain_name
from components.data.pairs import PairLayout
from components.data.rows import AnswerCell, Row, Table
from components.data.scripts import normal_form
from components.data.splitting import count_and_first
from components.data.values import BadValue, as_answer, as_prompt, as_text, list_or_object, reply_text, split_working
from components.errors import DataError
from components.types import Message, Task

BadRows = Literal["error", "skip"]
_Value = TypeVar("_Value")
_IMAGE_THREADS = 8
MOST_CHARACTERS = 4_000_000
"""The most characters of a prompt or a response, which is about a million tokens."""

# In JSON, "\frac" is a form feed and "rac", and "\times" a tab and "imes".
_LOST_BACKSLASH = re.compile(r"[\b\f][a-z]{2}|\t(?:imes|ext\{|heta|frac)|\r(?:ight|angle)")
_DOUBTFUL_ANSWERS = {
    "look like fractions that a spreadsheet turned into dates": re.compile(
        r"\d\d?[-. ]+(MONTH)|(MONTH)-\d\d".replace("MONTH", "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec")
    ),
    "look like long numbers that a spreadsheet rounded": re.compile(r"-?\d[.,]\d+E\+\d\d"),
    "seem to have a decimal comma, which a reward may read as a list": re.compile(r"-?[\d.\s]+,(\d\d?|\d{4,})|-?0,\d+"),
    "may be negative numbers as accountants write them": re.compile(r"\(\d+(,\d{3})*\.\d+\)|\(\d+\)|\d[\d,.]*-"),
}


def read_value(row: Row, column: Column | None, role: str, convert: Callable[[Any], _Value]) -> _Value:
    try:
        return convert(column.read(row) if column else None)
    except BadValue as problem:
        raise DataError(f"{row.origin}: the {role} {problem}.") from None


class TaskReader:
    """Makes a task of each row of one layout. It demands an answer only where the layout has a column for it."""

    def __init__(
        self,
        layout: Layout,
        needs_prompt: bool = True,
        pairs: PairLayout | None = None,
        images: ImageReader | None = None,
        literal: bool = False,
    ) -> None:
        self.layout, self.pairs, self.images, self.literal = layout, pairs, images, literal
        self.needs_prompt = needs_prompt and not pairs
        self._answer_is_working = layout.answer is not None and plain_name(layout.answer.name) in names.WORKING
        self._is_conversation = layout.prompt is not None and plain_name(layout.prompt.name) in names.CONVERSATION
        # The input stays among the columns too: a reward may need it apart from the instruction.
        roles = (layout.prompt, layout.answer, layout.solution, layout.category, images.column if images else None)
        self._used = {spelling for column in roles if column and not column.fields for spelling in column.spellings}
        self._used -= {name for name in self._used if plain_name(name) == "label"}  # It may be a response's instead.

    def read(self, row: Row) -> Task:
        prompt, reply = self._prompt(row)
        columns = {name: value for name, value in row.values.items() if name not in self._used}
        if reply and reply.get("tool_calls"):
            columns["tool_calls"] = reply["tool_calls"]
        if reply and "weight" in reply:
            columns["reply_weight"] = reply["weight"]
        if self.pairs:
            prompt, pair = self.pairs.read(row, prompt)
            columns |= pair
        prompt, images = self.images.read(row, prompt) if self.images else (prompt, ())
        answer, working = self._answer(row)
        cell = self.layout.answer.read(row) if self.layout.answer else None
        solution = self._optional(row, self.layout.solution) if self.layout.solution != self.layout.answer else ""
        return Task(
            id=task_id(prompt, answer, images),
            prompt=prompt,
            answer=answer,
            solution=solution or working or (self._reply(row, reply) if reply else None),
            category=normal_form("NFC", self._optional(row, self.layout.category).strip()) or None,
            columns=columns,
            origin=row.origin,
            is_dialogue=self._is_conversation,
            images=images,
            answer_value=list_or_object(cell),
            has_decimal_comma=isinstance(cell, AnswerCell),
            row=row,
        )

    def _prompt(self, row: Row) -> tuple[str | list[Message], Message | None]:
        """The prompt, and the assistant's last reply where the column holds a whole conversation."""
        prompt = read_value(row, self.layout.prompt, "prompt", as_prompt)
        if self.layout.input and (text := read_value(row, self.layout.input, "input", as_text)).strip():
            if not isinstance(prompt, str):
                raise DataError(
                    f"{row.origin}: the prompt is a chat, which takes no input. Set data.input_column=none."
                )
            prompt = f"{prompt}\n\n{text}" if prompt.strip() and text != prompt else text
        reply = None
        if isinstance(prompt, str):
            is_empty = not prompt or prompt.isspace()
        else:
            if self._is_conversation and prompt and prompt[-1]["role"] == "assistant":
                reply = prompt.pop()
            is_empty = not any(message["content"] for message in prompt)
        if is_empty and self.needs_prompt and self.layout.prompt:
            raise DataError(f"{row.origin}: the prompt ({self.layout.prompt.name!r}) is empty. Fill it in.")
        return prompt, reply

    def _answer(self, row: Row) -> tuple[str | None, str | None]:
        if self.layout.answer is None:
            return None, None
        text = read_value(row, self.layout.answer, "answer", as_answer)
        if not text.isprintable() and _LOST_BACKSLASH.search(text):
            raise DataError(
                rf"{row.origin}: the answer {text[:40]!r} has a control character where LaTeX was meant. "
                r"In JSON, write each backslash twice, as in \\frac."
            )
        answer, working = split_working(text.strip(), boxed=self._answer_is_working, joins_boxes=not self.literal)
        if not answer and working and plain_name(self.layout.answer.name) == "output":
            return working, None  # Alpaca's reply, which happens to end like a line of GSM8K.
        if not answer:
            raise DataError(f"{row.origin}: the answer ({self.layout.answer.name!r}) is empty. Fill it in.")
        return answer, working

    @staticmethod
    def _optional(row: Row, column: Column | None) -> str:
        if column is None:
            return ""
        # str() drops a cell's doubt: a date is a fine category.
        role = f"column {column.name!r}"
        return read_value(row, column, role, lambda value: as_text(str(value) if isinstance(value, str) else value))

    @staticmethod
    def _reply(row: Row, message: Message) -> str:
        try:
            return reply_text(message)
        except BadValue as problem:
            raise DataError(f"{row.origin}: the conversation {problem}.") from None


def read_tasks(
    table: Table,
    choices: ColumnChoices,
    bad_rows: BadRows,
    notes: list[str],
    folder: Path = Path(),
    *,
    literal: bool = False,
) -> list[Task]:
    """A task for each row, in order. What the user should know is appended to `notes`. Paths start at `folder`."""
    notes += table.notes
    finder = ColumnFinder(table)
    pairs = PairLayout.find(finder)
    image = None if choices.image == "none" else finder.find("image", names.IMAGE, choices.image)
    layout = _layout(finder, choices, notes, has_pairs=bool(pairs))
    if system := next((name for name in finder.names if plain_name(name) in names.SYSTEM), None):
        notes.append(
            f"The model does not see the column {system!r} of {table.name}. "
            "Make it each prompt's first message, or set model.system_prompt."
        )
    reader = TaskReader(layout, pairs=pairs, images=ImageReader(image, folder), literal=literal)
    read = _read_all(reader, GivenColumns.find(finder, layout, choices, pairs), table.rows, threads=bool(image))
    tasks = [each for each in read if isinstance(each, Task)]
    problems = [each for each in read if isinstance(each, str)]
    if problems and (bad_rows == "error" or not tasks):
        summary = f"{table.name} has bad rows: {len(problems):,} of {len(table.rows):,}."
        way_out = " data.bad_rows=skip leaves them out." if tasks else ""
        if image and not tasks:
            way_out = f" If {image.name!r} is not meant for the model to see, set data.image_column=none."
        raise DataError("\n".join([*problems[:5], summary + way_out]))
    if problems:
        notes.append(f"Bad rows were skipped: {len(problems):,}. The first is {problems[0]}")
    notes += _doubts(tasks)
    return tasks


def _read_all(reader: TaskReader, given: GivenColumns, rows: Sequence[Row], *, threads: bool) -> list[Task | str]:
    """Each row's task, or its problem. Threads help with images, which are read and decoded outside the GIL."""

    def read(row: Row) -> Task | str:
        try:
            plain = reader.read(row)
            task = _within_size(given.add_to(plain, row))
            return task if task.prompt == plain.prompt else replace(task, prompt_as_written=plain.prompt)
        except DataError as problem:
            return str(problem)

    # Pillow warns of what is then refused by row.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(_IMAGE_THREADS) as pool:
        return list(pool.map(read, rows) if threads else map(read, rows))


def _within_size(task: Task) -> Task:
    """Refuse a task that is too long.

    A tokenizer takes over a hundred bytes for each character, and aborts without memory.
    """
    if task.row and _characters(task.row.values) <= MOST_CHARACTERS:
        return task
    texts: list[tuple[str, Any]] = [("prompt", task.prompt), ("answer", task.answer), ("solution", task.solution)]
    texts += [("tools column", task.tools)]
    texts += [(f"{role} column", [given.prompt, given.messages]) for role, given in task.given.items()]
    texts += [(f"{role} column", task.columns.get(role)) for role in ("chosen", "rejected", "hint")]
    for role, value in texts:
        if value and (size := _characters(value)) > MOST_CHARACTERS:
            raise DataError(
                f"{task.origin}: the {role} has {size:,} characters, and at most {MOST_CHARACTERS:,} are read. "
                "Shorten it, or remove the row."
            )
    return task


def _characters(value: Any) -> int:
    if isinstance(value, str):
        return len(value)
    if isinstance(value, dict):
        return sum(map(_characters, value.values()))
    return sum(map(_characters, value)) if isinstance(value, list | tuple) else 0


def _layout(finder: ColumnFinder, choices: ColumnChoices, notes: list[str], *, has_pairs: bool) -> Layout:
    table, layout = finder.table, finder.layout(choices)
    prompt, answer = layout.prompt, layout.answer
    if has_pairs and not (prompt and answer):
        return layout
    if prompt is None:
        raise finder.missing("prompt")
    if answer is None:
        notes.append(
            f"{table.name} has no answer column, so only a reward that needs none will work. "
            f"If one of its columns ({', '.join(finder.names[:20])}) holds answers, set data.answer_column."
        )
    elif all(answer.read(row) in (None, "") for row in table.rows):
        notes.append(f"{answer.name!r} is empty throughout {table.name}, so only a reward that needs none will work.")
        return replace(layout, answer=None)
    elif len(finder.names) > 2 and not (choices.prompt and choices.answer):
        source = repr(prompt.name) + (f", followed by {layout.input.name!r}," if layout.input else "")
        notes.append(f"In {table.name}, prompts come from {source} and answers from {answer.name!r}.")
    return layout


def _shown(task: Task) -> str:
    return task.prompt_text + image_ids(task.images)


def _doubts(tasks: Sequence[Task]) -> list[str]:
    """Notes on what is probably a mistake, but could be meant."""
    notes = []
    for doubt, pattern in _DOUBTFUL_ANSWERS.items():
        if found := [task for task in tasks if task.answer and pattern.fullmatch(task.answer)]:
            notes.append(f"Answers such as {found[0].answer!r} are kept, but {doubt}: {count_and_first(found)}.")
    if found := [task for task in tasks if _LOST_BACKSLASH.search(task.prompt_text)]:
        notes.append(
            r"Prompts have a control character where LaTeX was meant (in JSON, write \\frac): "
            f"{count_and_first(found)}."
        )
    answers: dict[str, str | None] = {}
    if found := [task for task in tasks if answers.setdefault(_shown(task), task.answer) != task.answer]:
        notes.append(f"Rows that give an earlier prompt another answer are kept: {count_and_first(found)}.")
    return notes
