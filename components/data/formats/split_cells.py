"""Finding the cells of a hand-written CSV file that a comma without quotation marks has split in two.

Where every row has as many cells as the header, such a row has one too many and is refused for that. Where rows leave
out their last cells, the second half slips into the next column instead, and only its text gives it away.
"""

import re
from collections.abc import Collection, Sequence

from components.data.names import plain_name
from components.data.rows import DoubtfulCell, Row

_NUMBER_START = re.compile(r"[-−+]?[$€£¥]?\d+")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_THOUSANDS = re.compile(r"\d{3}")
_QUESTION_GOES_ON = re.compile(r"\d{3}\D.*\?\s*", re.DOTALL)


def mark_split_cells(rows: Sequence[Row], lengths: Sequence[int], width: int, expected: Collection[str]) -> None:
    """`lengths` say how many cells each row had in the file, and `width` how many the header has."""
    shortest = min([width, *lengths])
    longer = [row for row, length in zip(rows, lengths, strict=True) if length > shortest]
    names = list(rows[0].values) if longer else []
    for name, next_name in zip(names, names[1:], strict=False):  # noqa: RUF007
        if plain_name(name) not in expected:
            continue
        holds_numbers = _holds_numbers([row.values[next_name] for row in rows if row.values[next_name].strip()])
        is_answer = plain_name(next_name) in expected
        for row in longer:
            left, right = row.values[name], row.values[next_name]
            splits_number = _NUMBER_START.fullmatch(left) and right[:1].isdigit() and not (holds_numbers or is_answer)
            splits_question = left[-1:].isdigit() and _QUESTION_GOES_ON.fullmatch(right)
            splits_sentence = right.startswith(" ") and right.strip() and not left.endswith(("?", ".", "!"))
            if splits_number or splits_question or splits_sentence:
                row.values[name] = DoubtfulCell.of(
                    left,
                    f"may be {f'{left[-40:]},{right[:40]}'!r}, split at its comma into {name!r} and {next_name!r}. If "
                    f'so, put "double quotes" around it. If not, give every row all {width} cells, even empty ones',
                )


def _holds_numbers(cells: Sequence[str]) -> bool:
    """Whether a column has numbers of its own, and not just the last three digits of its neighbour's."""
    return len(cells) > 1 and all(map(_NUMBER.fullmatch, cells)) and not all(map(_THOUSANDS.fullmatch, cells))
