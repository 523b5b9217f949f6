"""Numbers with a decimal comma, as spreadsheets write them in much of the world. Rewards read a decimal point."""

import re
from typing import Literal

from components.data.formats.spreadsheet_cells import holds_only_numbers
from components.data.rows import AnswerCell, Table

DecimalMark = Literal["comma", "point"]

_LONGEST = 40
"""The most characters of a cell that holds one number."""
_SPACES = " \u00a0\u202f"
_CURRENCY = r"[€$£¥₽₺₹₴]|R\$|EUR|USD|CHF|GBP"
_AMOUNT = re.compile(
    rf"(?P<before>[-−+]?(?:(?:{_CURRENCY})[{_SPACES}]?[-−]?)?)(?P<digits>\d(?:[\d.,{_SPACES}]*\d)?)"
    rf"(?P<after>(?:[eE][-+]?\d+)?(?:[{_SPACES}]?(?:{_CURRENCY}|[%‰°]C?)|[{_SPACES}][^\W\d]{{1,6}}(?:[./²³]\w?)?)?)"
)
_WITH_COMMA = re.compile(rf"(?:[1-9]\d{{0,2}}(?:[.{_SPACES}]\d{{3}})+|\d+)(?:,\d+)?")
_WITH_POINT = re.compile(rf"(?:[1-9]\d{{0,2}}(?:[,{_SPACES}]\d{{3}})+|\d+)(?:\.\d+)?")
_NO_LIST = re.compile(rf".*[.{_SPACES}].*,.*|.*,0\d+|0,\d\d+")
"""Digits that nobody would write for two numbers, as `2,5` may be."""


def mark_decimal_commas(table: Table, chosen: DecimalMark | None, *, has_semicolons: bool) -> None:
    """Mark each cell that, as an answer, means another number than a reward would read in it.

    Without a `chosen` mark, the table's own numbers decide. Only semicolons as separators make a decimal comma likely,
    so only there is it taken without asking, and only there is `1.000` in doubt. Elsewhere `2,5` is taken for a list,
    unless its column holds nothing but numbers.
    """
    if chosen == "point":
        return
    amounts = [
        (row, name, amount)
        for row in table.rows
        for name, cell in row.values.items()
        if len(cell) <= _LONGEST and type(cell) is str and (chosen or has_semicolons or not cell.isdigit())
        if (amount := _AMOUNT.fullmatch(cell.strip()))
    ]
    shown = {_mark_shown_by(amount) for _, _, amount in amounts} - {None}
    uses_commas = chosen == "comma" or (has_semicolons and shown == {"comma"})
    if not chosen and uses_commas:
        table.notes.append(f"{table.name} has decimal commas, so an answer such as 1.234,5 is read as 1234.5.")
    numeric = {name for name in {name for _, name, _ in amounts} if holds_only_numbers(table, name)}
    for row, name, amount in amounts:
        cell, digits = row.values[name], amount["digits"]
        if not _WITH_COMMA.fullmatch(digits):
            continue
        plain = re.sub(f"[.{_SPACES}]", "", digits).replace(",", ".")
        plain = f"{amount['before']}{plain}{amount['after']}"
        if uses_commas:
            row.values[name] = AnswerCell.of(cell, meaning=plain)
        elif _is_in_doubt(amount, shown, has_semicolons=has_semicolons, among_numbers=name in numeric):
            row.values[name] = AnswerCell.of(
                cell,
                problem=f"is {cell.strip()!r}, which is {plain} if the file has decimal commas. "
                "Set data.decimal_mark=comma to read it so, or data.decimal_mark=point to keep it as it is written",
            )


def _mark_shown_by(amount: re.Match[str]) -> str | None:
    """The decimal mark, where this number can be read with only one of the two."""
    digits = amount["digits"]
    with_comma, with_point = _WITH_COMMA.fullmatch(digits), _WITH_POINT.fullmatch(digits)
    if with_point and not with_comma:
        return "point"
    has_unit = amount["before"].strip("-−+") or re.search(rf"{_CURRENCY}|[%‰°]|^[eE]", amount["after"])
    if with_comma and not with_point and "," in digits and (has_unit or _NO_LIST.fullmatch(digits)):
        return "comma"
    return None


def _is_in_doubt(amount: re.Match[str], shown: set[str | None], *, has_semicolons: bool, among_numbers: bool) -> bool:
    digits = amount["digits"]
    if _WITH_POINT.fullmatch(digits):
        return has_semicolons and shown != {"point"} and ("," in digits or "." in digits)
    return has_semicolons or _mark_shown_by(amount) == "comma" or (among_numbers and "point" not in shown)
