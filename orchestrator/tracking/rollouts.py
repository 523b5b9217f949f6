"""Samples a small table of episodes from across a run, at a cost that does not grow with `rollouts.jsonl`."""

import json
from pathlib import Path
from typing import Any, BinaryIO

from orchestrator.runs.secrets import Secrets

_COLUMNS = ["step", "prompt", "response", "reward", "correct", "stop_reason", "task_id"]
_PLACES = 12
_ROWS_PER_PLACE = 8
_LONGEST_TEXT = 4000


def sample_rollouts(path: Path, secrets: Secrets) -> dict[str, Any]:
    """Returns the sample in MLflow's table format, with the latest episodes first."""
    lines: dict[int, bytes] = {}
    if path.exists():
        size = path.stat().st_size
        with path.open("rb") as file:
            for place in range(_PLACES):
                lines |= _lines_after(file, size * place // _PLACES, _ROWS_PER_PLACE)
            longest = max(map(len, lines.values()), default=0)
            tail = _lines_after(file, max(0, size - _ROWS_PER_PLACE * longest), 100 * _ROWS_PER_PLACE)
            lines |= dict(list(tail.items())[-_ROWS_PER_PLACE:])
    rows = []
    for _, line in sorted(lines.items(), reverse=True):
        try:
            row = secrets.hide_in(json.loads(line))
        except ValueError:
            continue  # A resume cut the file while it was being read.
        rows.append([_cell(row.get(column)) for column in _COLUMNS])
    return {"columns": _COLUMNS, "data": rows}


def _lines_after(file: BinaryIO, offset: int, count: int) -> dict[int, bytes]:
    """Returns up to `count` complete lines after `offset`, by the position at which each starts."""
    file.seek(max(0, offset - 1))
    if offset:
        file.readline()
    lines = {file.tell(): file.readline() for _ in range(count)}
    return {start: line for start, line in lines.items() if line.endswith(b"\n")}


def _cell(value: Any) -> Any:
    """Shortens a long text in the middle, since the answer is at its end."""
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return f"{value[: _LONGEST_TEXT // 2]} […] {value[-_LONGEST_TEXT // 2 :]}"
    return value
