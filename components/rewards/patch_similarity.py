"""SWE-RL's reward (Wei et al. 2025)."""

import difflib
from collections.abc import Mapping
from statistics import fmean

from components.data.cells import UnfitRow, answer_of, column, structured
from components.rewards.rows import RowReward
from components.types import Score, Task

Files = Mapping[str, str]
MOST_EDITS = 1000
MOST_GROWTH = 100_000
"""Characters that edits may add. Each replaces every match, so a few short ones could double a file again and again."""


class PatchSimilarity(RowReward[tuple[Files, Files]]):
    """The mean, over the files that either patch changes, of difflib's ratio between their unified diffs.

    A file that only one side changes counts 0, and edits that are malformed or do not apply earn -1.
    """

    name = "patch_similarity"
    advice = (
        "Give each row `files`, an object of paths and contents, and the change: as `patched_files` of the same "
        "form, or as search and replace edits in the answer."
    )

    def expected(self, task: Task) -> tuple[Files, Files]:
        files = _files(task, "files")
        try:
            patched = _files(task, "patched_files") if column(task, "patched_files") else _edit(files, answer_of(task))
        except UnfitRow:
            raise
        except ValueError as error:
            raise UnfitRow(f"its own edits fail: {error}") from None
        if not _diffs(files, patched):
            raise UnfitRow("its patch changes nothing")
        return files, patched

    def grade(self, response: str, expected: tuple[Files, Files]) -> Score:
        files, patched = expected
        try:
            found, wanted = _diffs(files, _edit(files, response)), _diffs(files, patched)
        except ValueError:
            return Score(-1.0, False, {"applies": 0.0}, success=False)
        ratios = [
            difflib.SequenceMatcher(None, found[path], wanted[path], autojunk=False).ratio()
            if path in found and path in wanted
            else 0.0
            for path in sorted({*found, *wanted})
        ]
        return Score(fmean(ratios), found == wanted, {"applies": 1.0}, success=found == wanted)


def _files(task: Task, name: str) -> Files:
    files = structured(column(task, name), f"`{name}`")
    if not isinstance(files, dict) or not all(isinstance(text, str | None) for text in files.values()):
        raise UnfitRow(f"`{name}` is not an object of paths and contents")
    return {path: text for path, text in files.items() if text is not None}  # Parquet gives each row every path.


def _edit(files: Files, edits: str) -> Files:
    """Each edit is `### PATH`, `<<<<<<< SEARCH`, lines, `=======`, lines and `>>>>>>> REPLACE`."""
    pieces, changed = edits.split("\n<<<<<<< SEARCH\n"), dict(files)
    if len(pieces) == 1:
        raise ValueError("there is no edit")
    if len(pieces) > 1 + MOST_EDITS:
        raise ValueError(f"there are more than {MOST_EDITS:,} edits")
    growth = 0
    for before, piece in zip(pieces, pieces[1:], strict=False):  # noqa: RUF007
        heading = before.rpartition("\n")[2]
        path = heading.removeprefix("### ").strip()
        old, _, rest = piece.partition("\n=======\n")
        new, closed, _ = rest.partition(">>>>>>> REPLACE")
        if not heading.startswith("### ") or not closed:
            raise ValueError("an edit is malformed")
        # So that they match from a line's start.
        search, replacement, content = (f"\n{lines}" for lines in (old, new.removesuffix("\n"), changed.get(path, "")))
        if search == replacement or search not in content:
            raise ValueError(f"an edit of {path} changes nothing")
        growth += content.count(search) * max(0, len(replacement) - len(search))
        if growth > MOST_GROWTH:
            raise ValueError(f"they add more than {MOST_GROWTH:,} characters")
        changed[path] = content.replace(search, replacement)[1:]
    return changed


def _diffs(before: Files, after: Files) -> dict[str, str]:
    lines = {
        path: list(difflib.unified_diff(before.get(path, "").splitlines(), text.splitlines(), lineterm="", n=3))
        for path, text in after.items()
    }
    return {path: "\n".join(diff[2:]) for path, diff in lines.items() if diff}
