"""Writes files so that a kill leaves either the old or the new content, and reads files that a kill cut short."""

import errno
import json
import math
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from components.errors import BatonError, ConfigError, RunError

_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
DISK_FAULTS = (*_FULL, os.strerror(errno.EROFS))
"""The system's error messages, which are all that remains of an error that passed through a library or a process."""


class CannotWrite(RunError, OSError):
    """The disk is full, or the folder is read-only."""


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turns a full disk or a read-only folder into `CannotWrite`, also if a library has wrapped the system's error."""
    try:
        yield
    except Exception as error:
        if isinstance(error, BatonError) or (type(error) is OSError and error.errno is None):
            raise  # It already has a clear message, or the caller will add one.
        message = f"{error} {error.__context__}"
        if not (cause := next((each for each in (*DISK_FAULTS, os.strerror(errno.EACCES)) if each in message), None)):
            raise
        advice = "Make room there and go on" if cause in _FULL else "Make it writable, or use another folder"
        raise CannotWrite(f"{path} cannot be written: {cause}. {advice}; nothing that was saved is lost.") from None


def write_atomically(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    with writing_to(path):
        try:
            with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def link_weights(source: str, destination: str) -> None:
    """Hard-links a weight file and copies any other, since editing a linked file would damage the checkpoint."""
    if source.endswith(".safetensors"):
        with suppress(OSError):
            os.link(source, destination)
            return
    shutil.copy(source, destination)


def flush_to_disk(path: Path) -> None:
    """Calls fsync, so that a file or a folder's entries survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with writing_to(path):  # A network file system may say only now that it is full.
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_json(path: Path, advice: str = "Restore it from a copy.") -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise RunError(f"{path} is damaged ({error}). {advice}") from None


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=2) + "\n")


def json_lines(rows: Iterable[Mapping[str, Any]]) -> str:
    """Formats rows as JSON Lines. Strict JSON has no NaN or infinity, so those are written as null."""
    return "".join(json.dumps(_finite(row), ensure_ascii=False) + "\n" for row in rows)


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def append_lines(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    append_text(path, json_lines(rows))


def append_text(path: Path, text: str) -> None:
    with writing_to(path), path.open("a", encoding="utf-8", errors="backslashreplace") as file:
        file.write(text)


def read_lines(path: Path) -> Iterator[dict[str, Any]]:
    """Yields the rows of a JSON Lines file, skipping a half-written last line."""
    for row, _ in _rows_with_sizes(path):
        yield row


def drop_lines_from(path: Path, step: int) -> None:
    """Truncates a file that is sorted by `step` just before that step, and drops a half-written last line."""
    size = 0
    for row, length in _rows_with_sizes(path):
        if row["step"] >= step:
            break
        size += length
    if path.exists():
        os.truncate(path, size)


def _rows_with_sizes(path: Path) -> Iterator[tuple[dict[str, Any], int]]:
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            if not line.endswith(b"\n"):
                return
            try:
                row = json.loads(line)
            except ValueError:
                if not file.read(1):
                    return
                raise RunError(f"{path}, line {number} is damaged. Delete that line or restore the file.") from None
            yield row, len(line)


def require_empty(destination: Path) -> None:
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise ConfigError(f"{destination} is not empty. Choose a new folder, so that nothing is overwritten.")
