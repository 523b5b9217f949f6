"""Any supported file as rows. Its content decides how it is read, since extensions are often wrong."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from components.data.formats.delimited import read_delimited
from components.data.formats.json_text import read_json
from components.data.formats.packed import unpacked
from components.data.formats.parquet import read_parquet
from components.data.formats.text import decode
from components.data.formats.workbook import read_workbook
from components.data.names import USUAL, plain_name
from components.data.nesting import TOO_DEEP, is_too_deep
from components.data.rows import Table
from components.errors import DataError

_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "is an old or password-protected Excel file. Save it as .xlsx, without a password",
    b"\x28\xb5\x2f\xfd": "is compressed with Zstandard. Unpack it with `zstd -d`",
    b"version https://git-lfs": "is only a Git LFS pointer. Fetch the data with `git lfs pull`",
    b"<!doctype html": "is a web page. Download the raw file instead",
    b"<html": "is a web page. Download the raw file instead",
}


def read_table(
    path: str | Path, *, columns: Iterable[str] = (), sheet: str | None = None, encoding: str | None = None
) -> Table:
    """The rows that are not blank, in order. `columns` are unusual names that help to find the header."""
    path = Path(path).expanduser()
    name = path.name
    content = _read_bytes(path)
    expected = USUAL.union(map(plain_name, columns))
    if content.startswith(b"PAR1"):
        table = read_parquet(content, name)
    elif content.startswith(b"PK\x03\x04"):
        table = read_workbook(content, name, expected, sheet)
    else:
        notes: list[str] = []
        text = decode(content, name, encoding, notes)
        table = read_json(text, name, expected) if _is_json(text, path) else read_delimited(text, name, expected)
        table.notes[:0] = notes
    table.rows = [row for row in table.rows if row.values]
    if deep := next((row for row in table.rows if is_too_deep(row.values)), None):
        raise DataError(f"{deep.origin}: {TOO_DEEP}. Mend or remove the row.")
    if not table.rows:
        raise DataError(f"{name} has no rows. It needs one for each task, and in a table a header above them.")
    return table


def missing_file(path: Path) -> str | None:
    """Why `path` is not a file, with the nearest name that is there. None if it is one."""
    if path.is_dir():
        files = sorted(child.name for child in path.iterdir() if child.is_file())
        return f"{path} is a folder. Name a file in it{': ' + ', '.join(files[:10]) if files else ''}."
    if path.exists():
        return None
    absent = next(part for part in (path, *path.parents) if part.parent.exists())
    siblings = {child.name.lower(): child for child in absent.parent.glob("*")}
    if near := difflib.get_close_matches(absent.name.lower(), siblings, n=1):
        return f"{path} does not exist. Did you mean {siblings[near[0]] / path.relative_to(absent)}?"
    return f"{path} does not exist: there is nothing like {absent.name!r} in {absent.parent.absolute()}."


def _read_bytes(path: Path) -> bytes:
    try:
        if problem := missing_file(path):
            raise DataError(problem)
        content = unpacked(path.read_bytes(), path.name)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from None
    for magic, problem in _UNREADABLE.items():
        if content[:100].lstrip().lower().startswith(magic):
            raise DataError(f"{path.name} {problem}.")
    return content


def _is_json(text: str, path: Path) -> bool:
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        return True
    return not {".json", ".jsonl", ".ndjson"}.isdisjoint(suffix.lower() for suffix in path.suffixes[-2:])
