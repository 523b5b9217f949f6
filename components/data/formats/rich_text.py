"""What a sheet shows beyond its cells' values: raised and lowered text, and merged cells.

In its read-only mode, which keeps a large workbook out of memory, openpyxl passes over both.
"""

import re
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

from components.data.rows import DoubtfulCell

_SIGNS = {"superscript": "^", "subscript": "_"}


@dataclass
class SheetFormatting:
    rich_text: dict[tuple[int, int], Any] = field(default_factory=dict)
    """By row and column, the text with formatting that stands in the sheet itself and not among the shared strings."""
    merged_down_to: dict[tuple[int, int], int] = field(default_factory=dict)
    """By the row and column of a merged cell's top left corner, its last row."""


def sheet_formatting(sheet: Any) -> SheetFormatting:
    from openpyxl.cell.rich_text import CellRichText
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

    found = SheetFormatting()
    with sheet._get_source() as source:  # It has no public way to the sheet's XML.
        for _, element in ElementTree.iterparse(source):
            tag = element.tag.rpartition("}")[2]
            if tag == "c" and element.get("r") and element.find("{*}is/{*}r") is not None:
                found.rich_text[coordinate_to_tuple(element.get("r"))] = CellRichText.from_tree(element.find("{*}is"))
            elif tag == "mergeCell":
                column, top, _, bottom = range_boundaries(element.get("ref"))
                if top and column and bottom > top:
                    found.merged_down_to[top, column] = bottom
            elif tag == "row":
                element.clear()
    return found


def written_out(runs: Any) -> str:
    """The text of an openpyxl `CellRichText`, with a raised 3 after a 2 as `2^3` and a lowered one as `2_3`."""
    pieces: list[tuple[str, str]] = []
    for run in runs:
        font = getattr(run, "font", None)
        if font and font.strike and str(run).strip():
            return DoubtfulCell.of(str(runs), f"has text that is struck through ({str(run)[:40]!r}). Delete that text")
        sign = _SIGNS.get(font.vertAlign, "") if font else ""
        before = pieces.pop()[1] if pieces and pieces[-1][0] == sign else ""
        pieces.append((sign, before + str(run)))
    followers = [text for _, text in pieces[1:]] + [""]
    return "".join(_with_sign(sign, text, after) for (sign, text), after in zip(pieces, followers, strict=False))


def _with_sign(sign: str, text: str, after: str) -> str:
    core = text.strip()
    # The endings of 1st and 2nd, and marks such as ®, mean the same on the line.
    if not sign or core in ("st", "nd", "rd", "th") or not re.search(r"[\w+−-]", core):
        return text
    is_clear = len(core) == 1 and not (text.endswith(core) and after[:1].isalnum())
    return text.replace(core, f"{sign}{core}" if is_clear else f"{sign}{{{core}}}", 1)
