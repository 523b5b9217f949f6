"""Which column of a table holds what."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from components.data import names
from components.data.names import Tiers, plain_name
from components.data.rows import Row, Table, check_width
from components.errors import DataError, did_you_mean


@dataclass(frozen=True)
class Column:
    """A column, or a field inside one. Rows of a JSON file may each spell its name in their own way."""

    spellings: tuple[str, ...]
    fields: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return ".".join((self.spellings[0], *self.fields))

    def read(self, row: Row) -> Any:
        for spelling in self.spellings:
            if spelling in row.values:
                value = row.values[spelling]
                for field in self.fields:
                    value = value.get(field) if isinstance(value, dict) else None
                return value
        return None


@dataclass(frozen=True)
class ColumnChoices:
    """The user's own choices; None looks for the usual names. Dots reach inside: `extra_info.answer`."""

    prompt: str | None = None
    answer: str | None = None
    solution: str | None = None
    category: str | None = None
    image: str | None = None
    """The column of images, or `none` for a table whose `image` column holds something else."""
    input: str | None = None
    """What follows the prompt, as Alpaca's `input` follows its `instruction`. Or `none`."""

    @property
    def given(self) -> list[str]:
        optional = [name for name in (self.image, self.input) if name != "none"]
        chosen = (self.prompt, self.answer, self.solution, self.category, *optional)
        return [name for name in chosen if name is not None]


@dataclass(frozen=True)
class Layout:
    prompt: Column | None
    answer: Column | None
    solution: Column | None
    category: Column | None
    input: Column | None = None


class ColumnFinder:
    """Looks up columns in one table. Without `has_keys`, errors ask for a column to be renamed, not for a key."""

    def __init__(self, table: Table, has_keys: bool = True) -> None:
        self.table = table
        self.has_keys = has_keys
        self._shapes = dict.fromkeys(tuple(row.values) for row in table.rows)
        self.names = list(dict.fromkeys(name for shape in self._shapes for name in shape))
        check_width(len(self.names), table.name)

    def layout(self, choices: ColumnChoices, taken: Collection[str] = ()) -> Layout:
        """Find the column for each role. `taken` are columns that already have another role."""
        taken = {plain_name(name) for name in (*taken, *choices.given)}
        present = {plain_name(name) for name in self.names}
        # In TRL's unpaired preferences, `label` says whether `completion` is good.
        not_answers = {"label"} if "completion" in present - taken else set()
        # A lone `A` is an answer only beside `Q`, and not where it is the first of several options.
        answer_tiers = (*names.ANSWER, ("a",)) if "q" in present and "b" not in present else names.ANSWER
        not_prompts = {"input"} if "instruction" in present - taken else set()
        prompt = self.find("prompt", names.PROMPT, choices.prompt, taken | not_prompts)
        input_tiers = names.INPUT if prompt and plain_name(prompt.name) == "instruction" else ()
        return Layout(
            prompt=prompt,
            input=None if choices.input == "none" else self.find("input", input_tiers, choices.input, taken),
            answer=self.find("answer", answer_tiers, choices.answer, taken | not_answers),
            solution=self.find("solution", names.SOLUTION, choices.solution, taken),
            category=self.find("category", names.CATEGORY, choices.category, taken),
        )

    def find(self, role: str, tiers: Tiers, choice: str | None = None, taken: Collection[str] = ()) -> Column | None:
        if choice is not None:
            found = [Column((choice,))] if choice in self.names else self._named(choice)
            if not found:
                raise DataError(
                    f"data.{role}_column={choice}: {self.table.name} has no such column. "
                    f"{did_you_mean(choice, self.names)}"
                )
            return self._only(found, role)
        for tier in tiers:
            if found := [column for name in tier if name not in taken for column in self._named(name)]:
                return self._only(found, role)
        return None

    def missing(self, role: str) -> DataError:
        listed = ", ".join(repr(name[:40]) for name in self.names[:20])
        fix = f"Name it with data.{role}_column=NAME, or call it" if self.has_keys else "Call it"
        return DataError(
            f"{self.table.name} has no {role} column under a usual name: its columns are {listed}. "
            f"{fix} {role!r}. If those are not names, add a header line."
        )

    def _named(self, name: str) -> list[Column]:
        """Return the columns of that name.

        There are several where a row has two spellings, such as `Answer` and `answer`.
        """
        spellings = tuple(spelling for spelling in self.names if plain_name(spelling) == plain_name(name))
        if len(distinct := set(spellings)) > 1 and any(len(distinct.intersection(row)) > 1 for row in self._shapes):
            return [Column((spelling,)) for spelling in spellings]
        if spellings:
            return [Column(spellings)]
        outer, *fields = name.split(".")
        nested = [Column(column.spellings, tuple(fields)) for column in self._named(outer)] if fields else []
        return [column for column in nested if any(column.read(row) is not None for row in self.table.rows)]

    def _only(self, found: list[Column], role: str) -> Column:
        first, *others = found
        rows = self.table.rows
        if all(other.read(row) == first.read(row) for other in others for row in rows):
            return first
        # verl's and TRL's scripts add `prompt` as a chat, and often leave the bare question beside it.
        if role == "prompt" and plain_name(first.name) == "prompt" and isinstance(first.read(rows[0]), list):
            return first
        fix = f"Choose one, as in data.{role}_column={_typed(first.name)}" if self.has_keys else "Rename all but one"
        listed = " or ".join(repr(column.name) for column in found)
        raise DataError(f"{self.table.name}: the {role} could be in {listed}. {fix}.")


def _typed(name: str) -> str:
    """Quote a name as it must be typed to get through both the shell and the override grammar."""
    return name if name.replace(".", "_").isidentifier() and name.isascii() else f"\"'{name}'\""
