"""The JSON records of runs, checkpoints and studies, each of which names the version of its format."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from components.errors import RunError
from orchestrator.runs.files import read_json, write_json

FORMAT_VERSION = 2
RUN, STUDY, REQUEST, MANIFEST = "run.json", "study.json", "request.json", "checkpoint.json"

_RESTORE = "Restore it from a copy."
_REBUILT = "Restore it from a copy, or delete it and repeat the command that made the folder, with the same run_dir."


class NewerFormat(RunError):
    """Unlike damage, this is never worked around: the folder is left as it is."""


def read_record(file: Path) -> dict[str, Any]:
    advice = _REBUILT if file.name in (RUN, STUDY) else _RESTORE
    record = read_json(file, advice)
    if not isinstance(record, dict) or not isinstance(version := record.get("format_version"), int):
        raise RunError(f"{file} is damaged (it names no format_version). {advice}")
    if version > FORMAT_VERSION:
        raise NewerFormat(
            f"{file.parent} was written by a newer Baton, in format {version}, and this one reads format "
            f"{FORMAT_VERSION}. Upgrade Baton to open it: pull its repository, and run `pip install .` there."
        )
    return record


def write_record(file: Path, fields: dict[str, Any]) -> None:
    write_json(file, {"format_version": FORMAT_VERSION} | fields)


def update_record(file: Path, fields: dict[str, Any]) -> None:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    record = read_record(file) if file.is_file() else {"created": now}
    write_record(file, record | fields | {"updated": now})


def refuse_newer(folder: Path) -> None:
    """For the folder of a run, a study or a checkpoint. Damage is left to whoever needs the damaged file."""
    for file in (*(folder / name for name in (RUN, STUDY, MANIFEST)), *folder.glob(f"checkpoints/step_*/{MANIFEST}")):
        try:
            read_record(file)
        except NewerFormat:
            raise
        except (OSError, RunError):
            continue
