"""JSON that fits a schema."""

import functools
import json
import re
from dataclasses import dataclass
from typing import Any, NoReturn

from components.data.cells import UnfitRow, column, structured
from components.data.nesting import load_json
from components.rewards.answers.blocks import last_fenced
from components.rewards.answers.tool_calls import same_json
from components.rewards.rows import RowReward
from components.types import Score, Task
from components.utils.optional import require


@dataclass(frozen=True)
class JsonSchema(RowReward[tuple[Any, list[Any]]]):
    """Half for JSON that is valid under the schema, and half if it also equals the row's answer.

    Without an answer, or with match_answer off, being valid earns 1.
    """

    schema: dict[str, Any] | None = None
    match_answer: bool = True

    name = "json_schema"
    advice = "Give each row a `schema`, or set reward.schema for all. An answer, if there is one, is JSON."

    def __post_init__(self) -> None:
        require("jsonschema", "'rlbaton[json-schema]'", "reward=json_schema")

    def expected(self, task: Task) -> tuple[Any, list[Any]]:
        """The validator, and the answer in a list that is empty without one."""
        schema = structured(column(task, "schema", "json_schema"), "the schema") or self.schema
        if not isinstance(schema, dict):
            raise UnfitRow("it has no schema")
        validator = _validator(json.dumps(schema))
        if not (task.answer and self.match_answer):
            return validator, []
        is_array = schema.get("type") == "array" or not schema.keys().isdisjoint(("items", "prefixItems"))
        try:
            readings = _as_arrays(task.answer) if is_array else [strict_json(task.answer)]
        except ValueError as error:
            raise UnfitRow(f"the answer is not JSON ({error})") from None
        if not (fitting := list(filter(validator.is_valid, readings))):
            raise UnfitRow("the answer does not fit its own schema")
        return validator, fitting[:1]

    def reference(self, task: Task) -> str | None:
        return next((json.dumps(answer, ensure_ascii=False) for answer in self.expected(task)[1]), None)

    def grade(self, response: str, expected: tuple[Any, list[Any]]) -> Score:
        validator, answers = expected
        try:
            value = strict_json(last_fenced(response, ("json",)) or response)
            valid = validator.is_valid(value)
        except (ValueError, RecursionError, OverflowError):
            return Score(0.0, False, {"parses": 0.0, "valid": 0.0})
        correct = valid and all(same_json(answer, value) for answer in answers)
        return Score((valid + correct) / 2, correct, {"parses": 1.0, "valid": float(valid)})


def _as_arrays(answer: str) -> list[list[Any]]:
    """The arrays that an answer may stand for, since the data's reader gives a list of one as its item."""
    try:
        value = strict_json(answer)
    except ValueError:
        if answer.lstrip().startswith(("[", "{")):
            raise
        return [[answer]]
    if isinstance(value, list):
        return [value, [value]]
    return [[value]] if isinstance(value, dict) else [[value], [answer]]


def strict_json(text: str) -> Any:
    """Raises `ValueError`, also for NaN and for a key that is given twice, which would offer alternatives."""

    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return dict(pairs) if len(dict(pairs)) == len(pairs) else refuse("a repeated key")

    def refuse(what: str) -> NoReturn:
        raise ValueError(f"it holds {what}")

    return load_json(text, object_pairs_hook=once_each, parse_constant=refuse)


@functools.lru_cache(maxsize=1024)
def _validator(text: str) -> Any:
    import jsonschema
    import referencing
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    schema = json.loads(text)
    kind = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise UnfitRow(f"its schema is not valid ({error.message})") from None
    resolver = referencing.Registry().resolver_with_root(DRAFT202012.detect(schema).create_resource(schema))
    for target in map(json.loads, re.findall(r'"\$ref": ("(?:[^"\\]|\\.)*")', text)):
        if not target.startswith("#"):
            raise UnfitRow("its schema refers to another document, and none is fetched")
        try:
            resolver.lookup(target)
        except (Unresolvable, TypeError, ValueError):
            raise UnfitRow(f"its schema refers to {target}, which is not in it") from None
    return kind(schema, registry=referencing.Registry())
