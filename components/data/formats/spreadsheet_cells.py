"""What spreadsheets put into a table that is no data: totals, units, and cells that have lost what was typed."""

import re

from components.data.rows import AnswerCell, DoubtfulCell, Row, Table

_LONGEST = 40
"""A cell of more characters than this is never a total, a unit or a lost value."""
_TOTAL = r"(?:(?:grand|sub)[ -]?)?total(?:s|e|t)?|totaal|gesamt(?:summe|ergebnis)?|итого|всего|合计|总计|合計|합계"
_LAST_ROW_TOTAL = rf"{_TOTAL}|sum|summe|somme|suma|average|mean|count"
_FIGURE = re.compile(r"[^\w]*(?:[A-Z]{3} ?)?\d[\d\W]*(?:E[+-]\d+|[A-Z]{3})?|[-–]|#+|=.*")
_NUMBER = re.compile(r"\(?[-−+]?[$€£¥]? ?\d(?:[\d.,\s]*\d)?\s?[$€£¥%]?[-)]?")
_ACCOUNTANTS = re.compile(r"\([$€£¥]?\d+(?:(?:,\d{3})*\.\d+)?\)|\d[\d,.]*-")
_UNIT = re.compile(r"[-–:]{0,40}|\[[^\d\s\"',]{1,10}\]|\([^\d\s,]{1,10}\)")
_ERROR = re.compile(r"#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|ERROR!)|Err:5\d\d")
_HASHES = re.compile(r"#{4,}")
_ROUNDED = re.compile(r"-?\d(?:[.,]\d{1,5})?E\+(?:1[1-9]|[2-9]\d)")
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE = re.compile(rf"\d\d?(?:-|\. ){_MONTH}|{_MONTH}-\d\d")
_KEEP = "If it is meant, set data.literal=true"


def drop_totals_and_units(table: Table) -> None:
    """Take out each row that is a label such as `Total` beside figures, and a first one of units such as `[kg]`."""
    last = len(table.rows) - 1
    kept = []
    for index, row in enumerate(table.rows):
        if _is_total(row, _LAST_ROW_TOTAL if index == last else _TOTAL):
            table.notes.append(f"{row.origin} is a row of totals, and was skipped. data.literal=true keeps it.")
        elif index == 0 and all(_UNIT.fullmatch(cell.strip()) for cell in row.values.values()):
            table.notes.append(f"{row.origin} is a row of units, and was skipped. data.literal=true keeps it.")
        else:
            kept.append(row)
    table.rows = kept


def mark_lost_values(table: Table) -> None:
    """Mark the cells of a CSV file in which a spreadsheet saved what it displayed in place of what was typed."""
    for name in _names(table):
        short = [row for row in table.rows if len(row.values[name]) <= _LONGEST and type(row.values[name]) is str]
        dates = sum(bool(_DATE.fullmatch(row.values[name].strip())) for row in short)
        for row in short:
            row.values[name] = _marked(row.values[name], among_dates=dates > max(1, len(table.rows) / 2))


def mark_accountants_negatives(table: Table) -> None:
    """In a column of numbers, `(7)` and `7-` probably stand for -7, and a reward would read 7."""
    for name in _names(table):
        marked = [row for row in table.rows if _is_accountants(row.values[name])]
        if not (marked and holds_only_numbers(table, name)):
            continue
        for row in marked:
            cell = row.values[name]
            problem = f"is {cell.strip()}, as accountants write a negative number. Put a minus sign in front. {_KEEP}"
            row.values[name] = AnswerCell.of(cell, problem=problem)


def holds_only_numbers(table: Table, name: str) -> bool:
    cells = (row.values[name].strip() for row in table.rows)
    return all(len(cell) <= _LONGEST and _NUMBER.fullmatch(cell) for cell in cells if cell)


def _names(table: Table) -> list[str]:
    return list(table.rows[0].values) if table.rows else []


def _is_accountants(cell: str) -> bool:
    return len(cell) <= _LONGEST and type(cell) is str and bool(_ACCOUNTANTS.fullmatch(cell.strip()))


def _is_total(row: Row, labels: str) -> bool:
    filled = [cell.strip() for cell in row.values.values() if cell.strip()]
    if not filled or any(len(cell) > _LONGEST for cell in filled):
        return False
    label = re.fullmatch(rf"(?:{labels}) ?(?:[:：]|[:：] ?\d+(?: \w+)?|\(\d+(?: \w+)?\))?", filled[0], re.IGNORECASE)
    return bool(label) and all(_FIGURE.fullmatch(cell) for cell in filled[1:])


def _marked(cell: str, *, among_dates: bool) -> str:
    text = cell.strip()
    if _ERROR.fullmatch(text):
        return DoubtfulCell.of(cell, f"is the spreadsheet's error {text}. Mend the cell. {_KEEP}")
    if _HASHES.fullmatch(text):
        problem = f"is {text}, which a spreadsheet shows in a column that is too narrow. Widen it and save again"
    elif _ROUNDED.fullmatch(text):
        problem = f"is {text}, a long number that a spreadsheet has rounded. Format the column as Text and retype it"
    elif _DATE.fullmatch(text) and not among_dates:
        problem = f"is {text}, the date that a spreadsheet makes of 1/2 or 3-4. Format the column as Text and retype it"
    else:
        return cell
    return AnswerCell.of(cell, problem=f"{problem}. {_KEEP}")
