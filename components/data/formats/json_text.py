"""JSON and JSON Lines, told apart by content, with the line on which each row begins."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from components.data.names import plain_name
from components.data.nesting import TOO_DEEP
from components.data.rows import Row, Table, WrittenFloat, check_width
from components.errors import DataError

# Between rows: space, commas, the byte-order marks of files that were joined, comment lines and code fences.
_GAP = re.compile(r"(?:[\s,\ufeff]+|(?://|#|```).*)*")
_ROW_MARKS = ("prompt", "question", "problem", "messages", "conversations", "answer", "response", "chosen")
"""An object with one of these is itself a row, whatever lists it holds."""


def read_json(text: str, name: str, expected: Collection[str]) -> Table:
    if "\n" not in text.rstrip():
        text = text.replace("\r", "\n")
    start = _skip_gap(text, 0)
    rows = list(_rows(text, name, start))
    if len(rows) == 1 and text.startswith("{", start):
        rows = _unwrap(rows[0], text, name, expected)
    return Table(name, rows)


def _float(text: str) -> float:
    number = WrittenFloat(text)
    number.text = text
    return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        for key, value in pairs:
            if value != values[key]:
                raise ValueError(f"the key {key!r} has two values")
    return values


_decode = json.JSONDecoder(parse_float=_float, object_pairs_hook=_object).raw_decode


def _skip_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _rows(text: str, name: str, position: int, one_list: bool = False) -> Iterator[Row]:
    """The objects from `position` on, whether they stand alone or in lists."""
    line, counted = 1, 0
    in_list = False
    item = 0
    minified = "\n" not in text.strip()
    while (position := _skip_gap(text, position)) < len(text):
        line += text.count("\n", counted, position)
        counted = position
        if text[position] == ("]" if in_list else "["):
            if in_list and one_list:
                return
            in_list = not in_list
            position += 1
            continue
        item += 1
        origin = f"{name}, line {line}, item {item}" if minified and in_list else f"{name}, line {line}"
        values, position = _decode_row(text, position, origin, line)
        yield Row(values, origin)
    if in_list:
        raise DataError(f"{name}, line {line}: the file ends before the list is closed with ]. Was it cut off?")


def _decode_row(text: str, position: int, origin: str, line: int) -> tuple[dict[str, Any], int]:
    try:
        values, end = _decode(text, position)
    except json.JSONDecodeError as error:
        where = f"column {error.colno}" if error.lineno == line else f"line {error.lineno}, column {error.colno}"
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise DataError(f"{origin}: this is not valid JSON ({cause} at {where}). {_fix(error)}") from None
    except ValueError as error:
        raise DataError(f"{origin}: {error}. Mend or remove the row.") from None
    except RecursionError:
        raise DataError(f"{origin}: {TOO_DEEP}. Mend or remove the row.") from None
    if not isinstance(values, dict):
        raise DataError(
            f'{origin}: a row must be an object such as {{"prompt": "...", "answer": "..."}}, '
            f"not {text[position : min(end, position + 40)]}."
        )
    return values, end


def _fix(error: json.JSONDecodeError) -> str:
    if "escape" in error.msg:
        return r"Write each backslash twice, as in \\sqrt."
    if error.doc.startswith(("'", "“", "None", "True", "False"), error.pos):
        return 'JSON needs straight "double quotes", null, true and false; in Python, write rows with json.dumps.'
    if "control character" in error.msg:
        return r"Close the text with a quotation mark, and write line breaks and tabs in it as \n and \t."
    return "Look there for a missing quotation mark or bracket, or a comma too many or too few."


def _unwrap(document: Row, text: str, name: str, expected: Collection[str]) -> list[Row]:
    """The rows of a file that is a single object: pandas' layouts, a list under a key, or rows by id."""
    values = document.values
    known = [value for key, value in values.items() if plain_name(key) in expected]
    if isinstance(values.get("columns"), list) and _all_of(values.get("data"), list):
        if any(len(cells) != len(values["columns"]) for cells in values["data"]):
            raise DataError(f"{name}: each list under 'data' needs one value for each of 'columns'.")
        return _numbered([dict(zip(map(str, values["columns"]), cells, strict=True)) for cells in values["data"]], name)

    lists = [key for key, value in values.items() if _is_row_list(value)]
    if lists and all(_is_row_list(value) or plain_name(key) not in _ROW_MARKS for key, value in values.items()):
        lists = [key for key in lists if any(plain_name(column) in expected for column in values[key][0])] or lists
        if len(lists) > 1:
            raise DataError(f"{name} holds several lists of rows: {', '.join(lists)}. Save each in a file of its own.")
        openings = list(re.finditer(re.escape(json.dumps(lists[0])) + r"\s*:\s*(?=\[)", text))
        if len(openings) == 1:
            return list(_rows(text, name, openings[0].end(), one_list=True))
        return _numbered(values[lists[0]], name)

    if _all_of(list(values.values()), dict):
        if not known:
            return [Row(row, f"{name}, item {key!r}") for key, row in values.items()]
        check_width(len(values), name)
        labels = dict.fromkeys(label for column in values.values() for label in column)
        return _numbered([{key: column.get(label) for key, column in values.items()} for label in labels], name)
    if _all_of(list(values.values()), list) and not any(map(_is_chat, [*known, values.get("chosen")])):
        if len(set(map(len, values.values()))) > 1:
            raise DataError(f"{name}: the columns {', '.join(values)} differ in length. Give each one value a row.")
        return _numbered([dict(zip(values, cells, strict=True)) for cells in zip(*values.values(), strict=True)], name)
    return [document]


def _all_of(items: Any, kind: type) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(item, kind) for item in items)


def _is_chat(value: Any) -> bool:
    return _all_of(value, dict) and ({"role", "content"} <= value[0].keys() or {"from", "value"} <= value[0].keys())


def _is_row_list(value: Any) -> bool:
    return _all_of(value, dict) and not _is_chat(value)


def _numbered(rows: list[dict[str, Any]], name: str) -> list[Row]:
    return [Row(values, f"{name}, item {number}") for number, values in enumerate(rows, 1)]
