"""Runs a query and its reference on a SQLite database that neither can change."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any
from urllib.parse import quote

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}


def connect(file: str | None, script: str | None) -> sqlite3.Connection:
    """Open the database file, or a database in memory that the script fills."""
    database = sqlite3.connect(f"file:{quote(file)}?mode=ro&immutable=1" if file else ":memory:", uri=True)
    database.text_factory = lambda raw: raw.decode(errors="replace")
    database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    if script:
        database.executescript(script)
    return database


def allow_only_reading(database: sqlite3.Connection) -> None:
    database.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY)


def answer(message: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[dict[str, bool]]:
    """One reply when the reference has run, and one with the verdict."""
    database = connect(settings["file"], message["script"])
    allow_only_reading(database)
    expected = database.execute(message["reference"]).fetchall()
    yield {"empty": not expected}
    try:
        cursor = database.execute(message["query"])
        found = list(islice(cursor, len(expected) + 1))
    except (sqlite3.Error, MemoryError, ValueError):
        yield {"executes": False, "same": False}
        return
    executes = cursor.description is not None
    same = found == expected if message["ordered"] else Counter(found) == Counter(expected)
    yield {"executes": executes, "same": executes and same}
